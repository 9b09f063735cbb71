"""Finds a cluster from its stack's outputs. Everything after that goes through the vault."""

import shlex
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import boto3
from botocore.exceptions import ClientError

from etcd_agent.resources.outputs import SECRET, VAULT, by_cluster
from etcd_agent.runtime.backup import traces
from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.parsing import Unreadable
from etcd_agent.runtime.vault.record import Entry, Record
from etcd_agent.runtime.vault.status import STALE_SECONDS, Status, load_status
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.progress import step
from platform_app.cli.terminal.text import warn
from platform_app.cli.vault import missing_stack
from platform_app.cli.vault.lineage import completed

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Cluster:
    session: boto3.Session
    vault: Vault
    secrets: dict[str, str]
    """Each client's name and its secret's ARN."""
    options: str
    """How to name this cluster in a command that is suggested."""
    stack_arn: str | None = None

    @classmethod
    def of_stack(cls, session: boto3.Session, name: str, cluster: str | None = None) -> Self:
        cloudformation = session.client("cloudformation")
        if not (stack := describe_stack(cloudformation, name)):
            with step(f"Looking for a deleted stack called {name}"):
                cause = missing_stack.explain(cloudformation, name, _with_session([], session))
            raise CommandError(cause)
        outputs = stack.get("Outputs", [])
        described = [(each.get("Description", ""), each["OutputValue"]) for each in outputs]
        _require_distinct_names(described)
        # The platform's own stacks have this output, also when an extension adds a cluster to them.
        default = next((each["OutputValue"] for each in outputs if each["OutputKey"] == "Vault"), None)
        chosen = _choose(by_cluster(dict(described)), cluster, default)
        if not chosen:
            raise CommandError(f"the stack {name} has no Vault output: give --stack an etcd or contiv stack")
        secrets = {what.removeprefix(SECRET): arn for what, arn in chosen.items() if what.startswith(SECRET)}
        options = ["--stack", name, *(["--cluster", cluster] if cluster else [])]
        vault = _vault(session, chosen[VAULT])
        return cls(session, vault, secrets, _with_session(options, session), stack["StackId"])

    @classmethod
    def of_vault(cls, session: boto3.Session, bucket: str) -> Self:
        return cls(session, _vault(session, bucket), {}, _with_session(["--vault", bucket], session))

    def place(self) -> str:
        """Names the stack, account and region, for a question."""
        if self.stack_arn:
            _, _, _, region, account, resource = self.stack_arn.split(":")
            return f"the stack {resource.split('/')[1]} (account {account}, {region})"
        account = self.session.client("sts").get_caller_identity()["Account"]
        region = self.session.client("s3").head_bucket(Bucket=self.vault.bucket)["BucketRegion"]
        return f"the vault {self.vault.bucket} (reached from account {account}, {region})"

    def record(self) -> Record:
        record = self.vault.read().record
        if record.history:
            return record
        if traces.has_run(self.vault, record):
            raise CommandError(f"{RECORD_KEY} is gone from the vault {self.vault.bucket}: {RUN_REPAIR}")
        raise CommandError(
            f"no cluster has run on the vault {self.vault.bucket} yet: see the members' log. "
            f"If one has, {RUN_REPAIR}"
        )

    def history(self) -> Record:
        """The record, for reading backups. A replica can have the snapshots before it has the record."""
        record = self.vault.read().record
        whole = completed(self.vault, record)
        if whole == record:
            return self.record()
        warn(f"{RECORD_KEY} lacks generation {whole.history[-1].number}. Its backups stand in")
        return whole

    def record_to_change(self) -> Record:
        record = self.record()
        if self.vault.is_replica():
            raise CommandError(
                f"{self.vault.bucket} is a replica, which no member reads: "
                "`export` from it, and give the file to `restore --file` on a stack"
            )
        return record

    def last_status(self) -> Status | None:
        """For the commands that can do without it."""
        try:
            return load_status(self.vault)
        except Unreadable as error:
            warn(f"{error}. Going on without it")
            return None


def describe_stack(cloudformation: Any, name: str) -> dict[str, Any] | None:
    """As DescribeStacks gives it, or None if there is no such stack."""
    try:
        (stack,) = cloudformation.describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if "does not exist" in str(error):  # Its code, ValidationError, has other causes too.
            return None
        raise
    return dict(stack)


def latest_members(record: Record) -> list[Entry]:
    """The members that run, or else those that last ran."""
    return [each for each in record.members.values() if not each.stopped] or [*record.members.values()]


def _vault(session: boto3.Session, bucket: str) -> Vault:
    vault = Vault(session, bucket)
    vault.meter = step
    return vault


def _with_session(options: list[str], session: boto3.Session) -> str:
    """Names the region and the profile even if they came from variables, which another shell may lack."""
    region = ["--region", session.region_name] if session.region_name else []
    profile = ["--profile", session.profile_name] if session.profile_name != "default" else []
    return shlex.join([*options, *region, *profile])


def _require_distinct_names(described: list[tuple[str, str]]) -> None:
    vaults: dict[str, set[str]] = defaultdict(set)
    for text, value in described:
        for name in by_cluster({text: value}):
            vaults[name].add(value)
    for name, buckets in vaults.items():
        if len(buckets) > 1:
            raise CommandError(
                f"the stack has several clusters called {name}, so --cluster cannot tell them apart: "
                f"give --vault one of {', '.join(sorted(buckets))}"
            )


def _choose(
    clusters: dict[str, dict[str, str]], wanted: str | None, default_vault: str | None
) -> dict[str, str] | None:
    """The outputs of the cluster that is meant, or None if the stack has none."""
    if not wanted and default_vault:
        known = (outputs for outputs in clusters.values() if outputs[VAULT] == default_vault)
        return next(known, {VAULT: default_vault})
    if not wanted and len(clusters) <= 1:
        return next(iter(clusters.values()), None)
    # ContivEtcd adds the suffix to its `name`, because an EtcdService can have the same one.
    if wanted and (chosen := clusters.get(wanted) or clusters.get(f"{wanted}-contiv")):
        return chosen
    if not clusters:
        raise CommandError("the stack's outputs name no cluster: leave --cluster out")
    raise CommandError(f"--cluster must be one of: {', '.join(sorted(clusters))}")


def is_current(status: Status | None, record: Record) -> bool:
    """Whether a leader is reporting."""
    return (
        status is not None
        and status.generation == record.generation
        and time.time() - status.written_at < STALE_SECONDS
        and any(not entry.stopped for entry in record.members.values())
    )
