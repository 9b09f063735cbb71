"""The `etcd` section of the settings."""

import itertools
import math
import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import OR_TOKEN, known_at_synth
from etcd_agent.common.values import (
    DNS_LABEL,
    Account,
    BackupDays,
    Cidr,
    Email,
    LogDays,
    Number,
    Region,
    Url,
    matching,
    not_everyone,
    one_of,
    recoverable,
    unique,
)
from etcd_agent.runtime.config import Tuning
from etcd_agent.runtime.etcd import raft_log
from etcd_agent.runtime.etcd.versions import parse

GIB = 1024  # One GiB, in MiB.
# The memory, in MiB, that Fargate offers with each amount of CPU.
FARGATE_SIZES = {
    256: [512, GIB, 2 * GIB],
    512: range(GIB, 4 * GIB + 1, GIB),
    1024: range(2 * GIB, 8 * GIB + 1, GIB),
    2048: range(4 * GIB, 16 * GIB + 1, GIB),
    4096: range(8 * GIB, 30 * GIB + 1, GIB),
    8192: range(16 * GIB, 60 * GIB + 1, 4 * GIB),
    16384: range(32 * GIB, 120 * GIB + 1, 8 * GIB),
}
# DNS allows 253 characters, and the longest name is <task id>.members.<namespace>.
LONGEST_NAMESPACE = 253 - 32 - len(".members.")
# S3 replicates only within a partition. This matches a region's partition prefix, if it has one.
PARTITION = re.compile(r"^(?:cn|eusc|us-gov|[a-z]+-iso[a-z]?)-")

Client = Annotated[
    str, matching(r"[a-z][a-z0-9-]{0,31}", "up to 32 lower-case letters, digits and hyphens, a letter first")
]
Prefix = Annotated[
    str,
    matching(r"(?s:.{1,256})", "a key prefix of 1 to 256 characters"),
    matching(r"(?s:.*[^*])", "a prefix with no * at its end: etcd would take that as a character"),
    matching(r"(?s:(?!.*(\$\{Token\[|\{\{resolve:)).*)", "plain text, not a CDK or dynamic reference"),
]
Prefixes = Annotated[tuple[Prefix, ...], AfterValidator(unique)]
Cidrs = Annotated[
    tuple[Cidr, ...], Field(max_length=20), AfterValidator(unique), AfterValidator(not_everyone)
]
Accounts = Annotated[tuple[Annotated[Account, OR_TOKEN], ...], Field(max_length=40), AfterValidator(unique)]
# The host must have a dot or a port, or be localhost. Docker would take anything else for a Docker Hub name.
Mirror = Annotated[
    str,
    matching(
        rf"(?=[^/]*[.:]|localhost(/|$)){DNS_LABEL}(\.{DNS_LABEL})*(:\d{{1,5}})?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*",
        "a registry's host in lower case, with an optional port and path but no https://, "
        "such as registry.example.com:5000/mirror",
    ),
]
# A revision is often a date or a number, which YAML does not read as text unless it is quoted.
ImageRevision = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int | float | date) else value),
    AfterValidator(known_at_synth),
]
# The size limit of `access`. The rights go into the task definition's environment, and ECS limits a task
# definition to 64 KiB.
ACCESS_BYTES = 24 << 10
# The oldest release of each minor version of etcd that can enforce `access`. Older releases let a watch read
# keys that its user may not read (GHSA-xg4h-6gfc-h4m8), or skip permission checks while an alarm is raised
# (etcd#22386).
ENFORCES_ACCESS = {"3.5": "3.5.36", "3.6": "3.6.14", "3.7": "3.7.1"}


class ClientRights(Section):
    """What one client may do in etcd."""

    admin: bool = False
    """Grants every key, and all administration."""
    write: Prefixes = ()
    """Key prefixes that the client may read and write."""
    read: Prefixes = ()
    """Key prefixes that the client may read and watch."""
    http: bool = False
    """Lets the client use etcd's JSON gateway, as Patroni does."""

    @model_validator(mode="after")
    def _has_either_admin_or_prefixes(self) -> Self:
        has_prefixes = bool(self.read or self.write)
        if self.admin == has_prefixes:
            raise ValueError("give either `admin: true`, or prefixes in `read` or `write`")
        return self


ADMIN_RIGHTS = ClientRights(admin=True)


def _covers_by_accident(prefix: str, other: str) -> bool:
    """Returns whether `prefix` ends in the middle of a name in `other`, as /orders does in /orders-old/."""
    next_character = other[len(prefix) : len(prefix) + 1]
    continues_the_name = other.startswith(prefix) and next_character not in ("", "/", ":")
    return prefix[-1].isalnum() and continues_the_name


class EtcdSettings(Section):
    """The settings of the etcd cluster on Fargate."""

    enabled: bool = True
    """Deploys etcd on Fargate."""
    members: Annotated[Number, one_of(1, 3, 5)] = 3
    """1, 3 or 5 voting members."""
    namespace: Annotated[
        str,
        Field(max_length=LONGEST_NAMESPACE),
        matching(
            rf"{DNS_LABEL}(\.{DNS_LABEL})+", "a lower-case DNS name of two or more labels, such as etcd.local"
        ),
    ] = "etcd.local"
    """The private DNS namespace, unique in the VPC."""
    version: Annotated[
        str,
        matching(r"3\.[567]\.(0|[1-9]\d*)", "a 3.5, 3.6 or 3.7 release, such as 3.5.36"),
        AfterValidator(recoverable),
    ] = "3.5.36"
    """The etcd release: 3.5 (from 3.5.16), 3.6 or 3.7."""
    spot: bool = False
    """Uses Fargate Spot. etcd is down while AWS has no Spot capacity."""
    # The agent's IAM policy names each client's secret. The limit of 25 keeps it within 6,144 characters.
    clients: Annotated[tuple[Client, ...], Field(max_length=25), AfterValidator(unique)] = ("default",)
    """Up to 25 client names. Each gets a certificate in a secret."""
    access: dict[Client, ClientRights] = Field(default={})
    """[Each client's rights](access.md). Setting this turns authentication on."""
    enforce_access: bool = True
    """With `false`, every client may do anything."""
    allowed_cidrs: Cidrs = ()
    """Ranges that may reach the client port."""
    metrics_cidrs: Cidrs = ()
    """Ranges that may read the Prometheus metrics."""
    dns_servers: Cidrs = ()
    """Addresses or ranges of [custom DNS servers](network.md#custom-dns-servers)."""
    load_balancer: bool = False
    """Adds an internal [Network Load Balancer](reaching.md#a-load-balancer)."""
    allowed_accounts: Accounts = ()
    """Accounts that may [connect over PrivateLink](reaching.md#other-accounts)."""
    cpu: Annotated[Number, one_of(*FARGATE_SIZES)] = 512
    """Each member's CPU units. 1024 is one vCPU."""
    memory_mib: Number = Field(default=2 * GIB, validate_default=True)
    """Each member's memory. The database quota is a quarter of it, up to 8 GiB."""
    architecture: Literal["amd64", "arm64"] = "amd64"
    """`amd64` or `arm64`. Your machine must be able to build images for it."""
    image_revision: ImageRevision | None = None
    """Any text. A new value [rebuilds every image](operating.md#patch-the-base-image)."""
    image_mirror: Mirror | None = None
    """A [registry](deploying.md#build-from-a-mirror) for the base and etcd images."""
    max_request_kib: Annotated[Number, Field(ge=64, le=10240)] = Tuning().max_request_kib
    """The largest request. The limit is 10240, or a 300th of the memory if that is less."""
    max_txn_ops: Annotated[Number, Field(ge=128, le=65536)] = Tuning().max_txn_ops
    """The most operations in a transaction."""
    history_minutes: Annotated[Number, Field(ge=1, le=7 * 24 * 60)] = Tuning().history_minutes
    """How long old revisions stay readable."""
    # The longest heartbeat interval is half the shortest election timeout. Members with old and new values
    # therefore keep their leader during a deployment.
    heartbeat_ms: Annotated[Number, Field(ge=50, le=250)] = Tuning().heartbeat_ms
    """Raft's heartbeat interval, from 50 to 250."""
    election_timeout_ms: Annotated[Number, Field(ge=500, le=5000, validate_default=True)] = (
        Tuning().election_timeout_ms
    )
    """Raft's election timeout, from 500 to 5000."""
    backup_retention_days: BackupDays = 7
    """How far back a restore can go."""
    lock_backups: bool = False
    """[Locks each backup](security.md#deleting-backups) for `backup_retention_days`."""
    replica_region: Region | None = None
    """The region for a [replica of the backups](#a-replica-of-the-vault)."""
    log_retention_days: LogDays = 14
    """How long the members' logs are kept."""
    alarm_emails: Annotated[tuple[Email, ...], AfterValidator(unique)] = ()
    """Addresses that receive the alarms."""
    runbook_url: Url | None = None
    """The URL of your copy of the runbook, for alarms to link to."""

    @property
    def lock_days(self) -> int | None:
        """Returns the days for which S3 Object Lock holds each backup, or None if backups are not locked."""
        return self.backup_retention_days if self.lock_backups else None

    @field_validator("memory_mib")
    @classmethod
    def _is_a_fargate_size(cls, memory: int, info: ValidationInfo) -> int:
        cpu = info.data.get("cpu")
        if cpu and memory not in (sizes := FARGATE_SIZES[cpu]):
            raise ValueError(f"with cpu {cpu}, Fargate offers only {', '.join(map(str, sizes))}")
        return memory

    @field_validator("access")
    @classmethod
    def _covers_the_clients(
        cls, access: dict[str, ClientRights], info: ValidationInfo
    ) -> dict[str, ClientRights]:
        clients = info.data.get("clients", access)
        if unknown := [name for name in access if name not in clients]:
            raise ValueError(f"{', '.join(unknown)} must be in `clients` too, now [{', '.join(clients)}]")
        if access and (missing := [name for name in clients if name not in access]):
            raise ValueError(f"leaves out {', '.join(missing)}: give every client its rights, or remove it")
        if access.get("root", ADMIN_RIGHTS) != ADMIN_RIGHTS:
            raise ValueError(
                "root is etcd's administrator: give it `admin: true` alone, or rename the client"
            )
        if sum(len(rights.model_dump_json().encode()) for rights in access.values()) > ACCESS_BYTES:
            raise ValueError(f"is larger than {ACCESS_BYTES >> 10} KiB: use fewer and shorter prefixes")
        return access

    @field_validator("access")
    @classmethod
    def _shares_only_on_purpose(cls, access: dict[str, ClientRights]) -> dict[str, ClientRights]:
        for (name, rights), (owner, owner_rights) in itertools.permutations(access.items(), 2):
            prefixes = rights.write + rights.read
            for prefix, other in itertools.product(prefixes, owner_rights.write + owner_rights.read):
                # The overlap is on purpose if the client also lists `other`, with no fewer rights.
                listed = rights.write if prefix in rights.write else prefixes
                if _covers_by_accident(prefix, other) and other not in listed:
                    raise ValueError(
                        f"{name}'s prefix {prefix} also covers {owner}'s {other}: end it with a separator, "
                        f"as in {prefix}/, or list {other} beside it to share those keys"
                    )
        return access

    @field_validator("allowed_accounts")
    @classmethod
    def _have_a_load_balancer(cls, accounts: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        # An invalid `load_balancer` is missing from `info.data`, and already has an error of its own.
        if accounts and not info.data.get("load_balancer", True):
            raise ValueError("PrivateLink needs the load balancer: set `load_balancer: true`")
        return accounts

    @field_validator("max_request_kib")
    @classmethod
    def _fits_the_raft_log(cls, request_kib: int, info: ValidationInfo) -> int:
        memory_mib = info.data.get("memory_mib")
        needed_bytes = raft_log.least_memory_bytes(request_kib * 2**10)
        if memory_mib and memory_mib * 2**20 < needed_bytes:
            raise ValueError(
                "etcd keeps its latest writes in memory, and has no room for writes this large: "
                f"lower it, or raise `memory_mib` to at least {math.ceil(needed_bytes / 2**30) * GIB}"
            )
        return request_kib

    @field_validator("election_timeout_ms")
    @classmethod
    def _outlasts_five_heartbeats(cls, timeout: int, info: ValidationInfo) -> int:
        least = 5 * info.data.get("heartbeat_ms", 0)
        if timeout < least:
            raise ValueError(f"must be at least {least}, which is five times heartbeat_ms")
        return timeout

    @model_validator(mode="after")
    def _keeps_clients_apart(self) -> Self:
        if not self.enforce_access:
            return self
        if len(self.clients) > 1 and not self.access:
            raise ValueError(
                f"each of the {len(self.clients)} clients could read and change every key: give each its "
                "keys in `access`, or set `enforce_access: false` to allow that"
            )
        first_safe = ENFORCES_ACCESS[self.version.rpartition(".")[0]]
        if self.access and parse(self.version) < parse(first_safe):
            raise ValueError(
                f"in etcd {self.version} a client can get around `access`: "
                f"set `version` to {first_safe} or later"
            )
        return self


def replica_conflict(region: str, replica_region: str) -> str | None:
    """Returns why a vault in `region` cannot have its replica in `replica_region`, or None if it can."""
    if replica_region == region:
        return f"is the cluster's own region, {region}: choose another, or unset it with `null`"
    if PARTITION.findall(replica_region) != PARTITION.findall(region):
        return f"is out of S3's reach from {region}: choose a region of the same partition"
    return None
