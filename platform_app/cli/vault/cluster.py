"""Finds a cluster's vault and client secrets from its stack's outputs, and reads the cluster's record."""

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
    """The deployed cluster that a command works on. Commands use its vault, and never connect to etcd."""

    session: boto3.Session
    vault: Vault
    secrets: dict[str, str]
    """The ARN of each client's secret, by the client's name. Empty with --vault."""
    options: str
    """The command-line options that select this cluster, for commands that are suggested to the user."""
    stack_arn: str | None = None

    @classmethod
    def of_stack(cls, session: boto3.Session, name: str, cluster: str | None = None) -> Self:
        cloudformation = session.client("cloudformation")
        if not (stack := describe_stack(cloudformation, name)):
            with step(f"Looking for a deleted stack called {name}"):
                cause = missing_stack.explain(cloudformation, name, _with_region_and_profile([], session))
            raise CommandError(cause)
        outputs = stack.get("Outputs", [])
        described = [(each.get("Description", ""), each["OutputValue"]) for each in outputs]
        _require_distinct_names(described)
        # The platform's own stacks have an output called Vault. It selects the default cluster, even if an
        # extension has added other clusters to the stack.
        default = next((each["OutputValue"] for each in outputs if each["OutputKey"] == "Vault"), None)
        chosen = _choose(by_cluster(dict(described)), cluster, default)
        if not chosen:
            raise CommandError(f"the stack {name} has no Vault output: give --stack an etcd or contiv stack")
        secrets = {
            label.removeprefix(SECRET): arn for label, arn in chosen.items() if label.startswith(SECRET)
        }
        options = ["--stack", name, *(["--cluster", cluster] if cluster else [])]
        vault = _vault_with_progress(session, chosen[VAULT])
        return cls(session, vault, secrets, _with_region_and_profile(options, session), stack["StackId"])

    @classmethod
    def of_vault(cls, session: boto3.Session, bucket: str) -> Self:
        return cls(
            session,
            _vault_with_progress(session, bucket),
            {},
            _with_region_and_profile(["--vault", bucket], session),
        )

    def location(self) -> str:
        """Returns the stack or vault with its account and region, as text for a confirmation prompt."""
        if self.stack_arn:
            _, _, _, region, account, resource = self.stack_arn.split(":")
            return f"the stack {resource.split('/')[1]} (account {account}, {region})"
        account = self.session.client("sts").get_caller_identity()["Account"]
        region = self.session.client("s3").head_bucket(Bucket=self.vault.bucket)["BucketRegion"]
        return f"the vault {self.vault.bucket} (reached from account {account}, {region})"

    def record(self) -> Record:
        """Returns the cluster's record, or raises CommandError if the record lists no generation."""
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
        """Returns the record for commands that read backups. Missing generations are inferred and added.

        S3 copies objects in no fixed order, so a replica's record can lag behind its snapshots.
        """
        record = self.vault.read().record
        whole = completed(self.vault, record)
        if whole == record:
            return self.record()
        warn(f"{RECORD_KEY} lacks generation {whole.history[-1].number}. It is inferred from its backups")
        return whole

    def record_to_change(self) -> Record:
        """Returns the record, or raises CommandError on a replica, where a change would have no effect."""
        record = self.record()
        if self.vault.is_replica():
            raise CommandError(
                f"{self.vault.bucket} is a replica, which no member reads: "
                "`export` from it, and give the file to `restore --file` on a stack"
            )
        return record

    def last_status(self) -> Status | None:
        """Returns the leader's last report, or None if it is missing. Warns and returns None if it is bad."""
        try:
            return load_status(self.vault)
        except Unreadable as error:
            warn(f"{error}. Going on without it")
            return None


def describe_stack(cloudformation: Any, name: str) -> dict[str, Any] | None:
    """Returns the stack as DescribeStacks gives it, or None if there is no such stack."""
    try:
        (stack,) = cloudformation.describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        # Match the message, because the error code, ValidationError, has other causes too.
        if "does not exist" in str(error):
            return None
        raise
    return dict(stack)


def latest_members(record: Record) -> list[Entry]:
    """Returns the record's members that have not stopped, or all its members if every one has stopped."""
    return [each for each in record.members.values() if not each.stopped] or [*record.members.values()]


def _vault_with_progress(session: boto3.Session, bucket: str) -> Vault:
    vault = Vault(session, bucket)
    vault.meter = step
    return vault


def _with_region_and_profile(options: list[str], session: boto3.Session) -> str:
    """Returns the options as shell text, with the session's --region and --profile added.

    Both are added even if they came from environment variables, which another shell may lack.
    """
    region = ["--region", session.region_name] if session.region_name else []
    profile = ["--profile", session.profile_name] if session.profile_name != "default" else []
    return shlex.join([*options, *region, *profile])


def _require_distinct_names(described: list[tuple[str, str]]) -> None:
    """Raises CommandError if the outputs, as (description, value) pairs, give two clusters the same name."""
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
    """Returns the outputs of the cluster called `wanted`, or of the default or only cluster.

    Returns None if no name was given and the stack has no cluster.
    """
    if not wanted and default_vault:
        known = (outputs for outputs in clusters.values() if outputs[VAULT] == default_vault)
        return next(known, {VAULT: default_vault})
    if not wanted and len(clusters) <= 1:
        return next(iter(clusters.values()), None)
    # ContivEtcd appends "-contiv" to its `name`, because an EtcdService can have the same name. The user may
    # leave that suffix out.
    if wanted and (chosen := clusters.get(wanted) or clusters.get(f"{wanted}-contiv")):
        return chosen
    if not clusters:
        raise CommandError("the stack's outputs name no cluster: leave --cluster out")
    raise CommandError(f"--cluster must be one of: {', '.join(sorted(clusters))}")


def is_current(status: Status | None, record: Record) -> bool:
    """Returns whether the report is fresh and from the present generation, and a member may still run."""
    return (
        status is not None
        and status.generation == record.generation
        and time.time() - status.written_at < STALE_SECONDS
        and any(not entry.stopped for entry in record.members.values())
    )
