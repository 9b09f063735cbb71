"""Finds a cluster from its stack's outputs. Everything after that goes through the vault."""

import time
from dataclasses import dataclass
from typing import Self

import boto3

from etcd_agent.runtime.vault.bucket import Missing, Vault
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import REPORT_SECONDS, STATUS_KEY, Status

POLL_SECONDS = 0.5
STALE_SECONDS = 4 * REPORT_SECONDS


class CommandError(Exception):
    """Its message names the cause and the cure."""


@dataclass(frozen=True)
class Cluster:
    session: boto3.Session
    vault: Vault
    secrets: dict[str, str]
    """Each client's name and its secret's ARN."""
    options: str
    """How to name this cluster in a command that is suggested."""

    @classmethod
    def of_stack(cls, session: boto3.Session, name: str) -> Self:
        (stack,) = session.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
        outputs = {output["OutputKey"]: output for output in stack.get("Outputs", ())}
        if "Vault" not in outputs:
            raise CommandError(f"the stack {name} has no Vault output: give --stack an etcd or contiv stack")
        secrets = {
            output["Description"]: output["OutputValue"]
            for key, output in outputs.items()
            if key.startswith("ClientSecret")
        }
        return cls(session, Vault(session, outputs["Vault"]["OutputValue"]), secrets, f"--stack {name}")

    @classmethod
    def of_vault(cls, session: boto3.Session, bucket: str) -> Self:
        return cls(session, Vault(session, bucket), {}, f"--vault {bucket}")

    def record(self) -> Record:
        record = self.vault.read().record
        if not record.history:
            raise CommandError(
                f"no cluster has run on the vault {self.vault.bucket} yet: see the members' log"
            )
        return record

    def last_status(self) -> Status | None:
        try:
            return Status.model_validate_json(self.vault.get(STATUS_KEY))
        except Missing:
            return None


def is_current(status: Status | None, record: Record) -> bool:
    """Whether a leader is reporting."""
    return (
        status is not None
        and status.generation == record.generation
        and time.time() - status.written_at < STALE_SECONDS
        and any(not entry.stopped for entry in record.members.values())
    )
