"""The `contiv` section of the settings."""

from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import OR_NUMBER_TOKEN, OR_TOKEN
from etcd_agent.common.values import (
    TAG_RULES,
    BackupDays,
    DiskGib,
    Email,
    LogDays,
    Number,
    ShortName,
    TagKey,
    TagValue,
    Url,
    matching,
    recoverable,
    unique,
)
from etcd_agent.runtime.names import USER_ID

Id = Annotated[Number, Field(ge=1, le=2**31 - 1)]
# Lower ports need root. Higher ports belong to Kubernetes' NodePort range and the kernel's ephemeral range.
Port = Annotated[Number, Field(ge=1024, le=29999)]
UnixName = Annotated[
    str, matching(r"[a-z][a-z0-9_-]{0,31}", "up to 32 lower-case letters, digits, _ and -, a letter first")
]
Folder = Annotated[
    str,
    matching(
        r"/(data|etc|mnt|opt|srv|var/lib)(/\w[\w.-]{0,63}){1,8}",
        "a new folder under /data, /etc, /mnt, /opt, /srv or /var/lib, named with letters, digits and ._-",
    ),
]
Version = Annotated[
    str,
    matching(r"3\.5\.(0|[1-9]\d*)", "a 3.5 release, such as 3.5.36: later ones lack the v2 API"),
    AfterValidator(recoverable),
]
InstanceType = Annotated[
    str,
    matching(
        r"(?!a1\.|[a-z]+\d+g)[a-z][a-z0-9-]*\.(small|medium|\d*x?large)",
        "an x86 (not Graviton) instance type of size small or more, such as m6i.large",
    ),
    OR_TOKEN,
]


class ContivSettings(Section):
    """The settings of Contiv's etcd, which runs on EKS."""

    enabled: bool = True
    """Deploys Contiv's etcd on EKS."""
    kubernetes_name: ShortName = "contiv-etcd"
    """The name of the Kubernetes objects and the nodes' label."""
    etcd_version: Version = "3.5.36"
    """A 3.5 release, because Contiv needs the v2 API."""
    instance_type: InstanceType = "t3.medium"
    """The member nodes' x86 instance type."""
    disk_gib: Annotated[DiskGib, OR_NUMBER_TOKEN] = 20
    """Each member node's disk size."""
    node_tags: Annotated[dict[TagKey, Annotated[TagValue, OR_TOKEN]], *TAG_RULES] = Field(default={})
    """Tags for the member nodes and their disks."""
    backup_retention_days: BackupDays = 7
    """How far back a restore can go."""
    log_retention_days: LogDays = 14
    """How long the members' logs are kept."""
    alarm_emails: Annotated[tuple[Email, ...], AfterValidator(unique)] = ()
    """Addresses that receive the alarms."""
    runbook_url: Url | None = None
    """The URL of your copy of the runbook, for alarms to link to."""
    user: UnixName = "contivetcd"
    """The user that owns `data_dir` and `conf_dir`."""
    group: UnixName = "contivetcd"
    """The group of `user`."""
    uid: Id = USER_ID
    """The user id that the pods run as."""
    gid: Id = USER_ID
    """The id of `group`."""
    client_port: Port = 22379
    """The client port of the proxies and members."""
    peer_port: Port = 22380
    """The members' peer port."""
    data_dir: Folder = "/var/lib/contiv-etcd"
    """The host folder for etcd's data."""
    conf_dir: Folder = "/etc/contiv-etcd"
    """The host folder for certificates."""

    @model_validator(mode="after")
    def _ports_and_folders_differ(self) -> Self:
        problems = []
        if self.client_port == self.peer_port:
            problems.append(f"client_port and peer_port are both {self.peer_port}: change one")
        data, conf = PurePosixPath(self.data_dir), PurePosixPath(self.conf_dir)
        if data.is_relative_to(conf) or conf.is_relative_to(data):
            problems.append("data_dir and conf_dir overlap: name two folders, neither inside the other")
        if problems:
            raise ValueError("; ".join(problems))
        return self
