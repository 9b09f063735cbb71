"""A sample change of every setting, with its expected effects.

test_changes.py checks the effects, and the reference in docs/settings.md shows them.
"""

from dataclasses import dataclass, field

from tests.support import vpc
from tests.support.tools import ROOT
from tests.templates.changes.effects import (
    CANNOT_DEPLOY,
    GUARDED,
    IN_PLACE,
    NOTHING,
    RELEASE_STAYS,
    REPLACES_CONTIV_NODES,
    REPLACES_NAMESPACE,
    REPLACES_NODES,
    REPLACES_PROFILE,
    REPLACES_SOME_NODES,
    ROLLS_CONTIV,
    ROLLS_ETCD,
    SECOND_PLATFORM,
)

WORDING = {
    CANNOT_DEPLOY: "**Fixed**",
    GUARDED: "**Fixed**",
    SECOND_PLATFORM: "makes a second platform",
    RELEASE_STAYS: "fails and rolls back",
    REPLACES_SOME_NODES: "replaces non-matching nodes",
    REPLACES_PROFILE: "replaces the profile's pods",
}
"""The effects that the reference words differently from the drill."""


@dataclass(frozen=True)
class Change:
    to: object
    """The setting's new value."""
    effects: str | set
    given: dict = field(default_factory=dict)
    """The settings before the change, by dotted key. `sample` stands for `<name>` in the table's keys."""
    note: str = ""
    """A sentence that the reference adds, for an effect that the templates do not show."""
    reversible: bool = True
    """Whether changing the setting back has the same effects."""
    guarded: bool = False
    """Whether the guard refuses the change until it is confirmed with `--parameters`."""

    @property
    def refused(self):
        """Returns whether the change needs `--parameters`. A change that cannot deploy is guarded too."""
        return self.guarded or self.expected == {CANNOT_DEPLOY}

    @property
    def expected(self):
        return {self.effects} if isinstance(self.effects, str) else self.effects

    def __str__(self):
        """Returns the text for the reference's "Changing it" column."""
        text = " and ".join(WORDING.get(effect, effect) for effect in sorted(self.expected))
        if self.guarded:
            text = f"**Guarded**: {text}"
        text = text[0].upper() + text[1:]
        return f"{text}. {self.note}." if self.note else text


def role_changes(given):
    return {
        "role.service_account": Change("other", IN_PLACE, given),
        "role.statements": Change([], IN_PLACE, given),
        "role.statements[].actions": Change(["sqs:SendMessage"], IN_PLACE, given),
        "role.statements[].resources": Change(["arn:aws:sqs:::other"], IN_PLACE, given),
        "role.statements[].conditions": Change({"Bool": {"aws:SecureTransport": "true"}}, IN_PLACE, given),
        "role.statements[].reason": Change("Another reason.", NOTHING, given),
        "role.aws_policies": Change({"ReadOnlyAccess": "It takes stock."}, IN_PLACE, given),
        "role.policy_arns": Change(["arn:aws:iam::111122223333:policy/Ours"], IN_PLACE, given),
    }


STATEMENT = {"actions": ["sqs:ListQueues"], "resources": ["*"], "reason": "It takes no resource."}
ROLE = {"service_account": "sample", "statements": [STATEMENT]}
PLACE = {"account": vpc.EXISTING["account"], "region": vpc.EXISTING["region"]}
EXISTING = PLACE | {"network.vpc_id": vpc.VPC_ID, "network.subnet_ids": vpc.subnet_ids(1)}
CLIENT = {"etcd.clients": ["sample"]}
READER = CLIENT | {"etcd.access.sample.read": ["/a/"]}
POOL = {"eks.node_pools.sample": {}}
TAINT = {"eks.node_pools.sample.taints": [{"key": "a"}]}
PROFILE = {"eks.fargate_profiles.sample": [{"namespace": "a"}]}
FORGOTTEN = "`false` [leaves the stack deployed](#turning-a-part-off)"
BY_FIELD = "[Some fields are exempt](node-pools.md#what-replaces-nodes)"
WITH_CONTIV = {"contiv.enabled": True}
SIDECARS = "Clients with a sidecar restart"
URL = "https://wiki.example.com/runbook"
EMAILS = ["on-call@example.com"]

TOP = {
    "name": Change("other", SECOND_PLATFORM),
    "account": Change("444455556666", SECOND_PLATFORM, PLACE),
    "region": Change("eu-west-1", SECOND_PLATFORM, PLACE),
    "tags": Change({"team": "b"}, REPLACES_NODES, {"tags": {"team": "a"}}),
    "protect": Change(True, IN_PLACE),
    "compliance.packs": Change(["hipaa"], NOTHING),
}
NETWORK = {
    "vpc_id": Change(vpc.VPC_ID, CANNOT_DEPLOY, PLACE),
    "subnet_ids": Change(vpc.subnet_ids(1, "abd"), CANNOT_DEPLOY, EXISTING),
    "control_plane_subnet_ids": Change(
        vpc.subnet_ids(5, "bc"),
        CANNOT_DEPLOY,
        EXISTING | {"network.control_plane_subnet_ids": vpc.subnet_ids(5, "ab")},
    ),
    "cidr": Change("10.1.0.0/16", CANNOT_DEPLOY),
    "nat_gateways": Change(3, IN_PLACE, note="Rerouted connections break"),
    "zones": Change(["us-east-1a", "us-east-1b", "us-east-1d"], CANNOT_DEPLOY, PLACE),
    "flow_log_retention_days": Change(30, IN_PLACE),
}
ETCD = {
    "enabled": Change(False, IN_PLACE, note=FORGOTTEN),
    "members": Change(5, ROLLS_ETCD),
    "namespace": Change(
        "other.local", {ROLLS_ETCD, REPLACES_NAMESPACE}, note="Every client's endpoint changes", guarded=True
    ),
    "version": Change(
        "3.6.14",
        ROLLS_ETCD,
        note="[Go one minor version at a time](operating.md#upgrade-etcd)",
        reversible=False,
    ),
    "spot": Change(True, ROLLS_ETCD),
    "clients": Change(
        ["default", "other"],
        ROLLS_ETCD,
        {"etcd.enforce_access": False},
        "A removal can be guarded",
    ),
    "access": Change({"sample": {"admin": True}}, ROLLS_ETCD, CLIENT),
    "access.<name>.admin": Change(True, ROLLS_ETCD, CLIENT),
    "access.<name>.write": Change(["/b/"], ROLLS_ETCD, READER),
    "access.<name>.read": Change(["/b/"], ROLLS_ETCD, READER),
    "access.<name>.http": Change(True, ROLLS_ETCD, READER),
    "enforce_access": Change(False, ROLLS_ETCD, READER),
    "allowed_cidrs": Change(["10.8.0.0/16"], IN_PLACE),
    "metrics_cidrs": Change(["10.8.0.0/16"], IN_PLACE),
    "dns_servers": Change(["10.8.0.2"], IN_PLACE),
    "load_balancer": Change(True, ROLLS_ETCD),
    "allowed_accounts": Change(
        ["444455556666"], ROLLS_ETCD, {"etcd.load_balancer": True}, "A second account is added in place"
    ),
    "cpu": Change(1024, ROLLS_ETCD),
    "memory_mib": Change(4096, ROLLS_ETCD),
    "architecture": Change("arm64", ROLLS_ETCD),
    "image_revision": Change("2027-01-31", {ROLLS_ETCD, ROLLS_CONTIV}, WITH_CONTIV, SIDECARS),
    "image_mirror": Change("registry.example.com/mirror", {ROLLS_ETCD, ROLLS_CONTIV}, WITH_CONTIV, SIDECARS),
    "max_request_kib": Change(2048, ROLLS_ETCD),
    "max_txn_ops": Change(256, ROLLS_ETCD),
    "history_minutes": Change(120, ROLLS_ETCD),
    "heartbeat_ms": Change(150, ROLLS_ETCD),
    "election_timeout_ms": Change(2000, ROLLS_ETCD),
    "backup_retention_days": Change(30, ROLLS_ETCD, note="`lock_backups` makes it guarded"),
    "lock_backups": Change(
        True,
        IN_PLACE,
        PLACE | {"etcd.replica_region": "eu-west-1"},
        "**Locking cannot be undone**",
        reversible=False,
        guarded=True,
    ),
    "replica_region": Change("eu-west-1", ROLLS_ETCD, PLACE),
    "log_retention_days": Change(30, IN_PLACE),
    "alarm_emails": Change(EMAILS, IN_PLACE),
    "runbook_url": Change(URL, IN_PLACE),
}
NODE_POOL = {
    "capacity_types": Change(["on-demand"], REPLACES_SOME_NODES, POOL),
    "architectures": Change(["arm64"], REPLACES_SOME_NODES, POOL),
    "instance_categories": Change(["m"], REPLACES_SOME_NODES, POOL),
    "min_instance_generation": Change(6, REPLACES_SOME_NODES, POOL),
    "limits": Change({"cpu": "10"}, IN_PLACE, POOL),
    "labels": Change({"team": "a"}, REPLACES_NODES, POOL),
    "taints": Change([{"key": "a"}], REPLACES_NODES, POOL),
    "taints[].key": Change("b", REPLACES_NODES, TAINT),
    "taints[].value": Change("b", REPLACES_NODES, TAINT),
    "taints[].effect": Change("NoExecute", REPLACES_NODES, TAINT),
    "disruption.consolidation_policy": Change("WhenEmptyOrUnderutilized", IN_PLACE, POOL),
    "disruption.consolidate_after": Change("5m", IN_PLACE, POOL),
    "disruption.budget": Change("1", IN_PLACE, POOL),
    "disruption.expire_after": Change("720h", REPLACES_NODES, POOL),
    "disruption.termination_grace_period": Change("1h", REPLACES_NODES, POOL),
    "disk_gib": Change(50, REPLACES_NODES, POOL),
    "ami_alias": Change("bottlerocket@latest", REPLACES_NODES, POOL),
    "nvidia_device_plugin": Change(False, IN_PLACE, {"eks.node_pools.sample.instance_categories": ["g"]}),
    "pool_spec": Change({"replicas": 2}, REPLACES_NODES, POOL, BY_FIELD),
    "class_spec": Change({"userData": "echo hello"}, REPLACES_NODES, POOL, BY_FIELD),
}
ADDON_ROLE = {"eks.addons.sample.role": ROLE}
ADDON = {
    "version": Change("v1.2.3-eksbuild.1", IN_PLACE, {"eks.addons.sample": {}}),
    "configuration": Change(
        {"replicas": 3},
        IN_PLACE,
        {"eks.addons.sample": {}},
        "[Prefix delegation](node-pools.md#pods-per-node) replaces nodes",
    ),
    "role.namespace": Change("other", IN_PLACE, ADDON_ROLE),
    **role_changes(ADDON_ROLE),
}
RELEASE = {"repository": "https://charts.example.com", "version": "1.0.0"}
INSTALLED = {"eks.charts.sample": RELEASE}
ADDON["after_chart"] = Change("sample", NOTHING, INSTALLED | {"eks.addons.sample": {}})
CHART = {
    "repository": Change("https://other.example.com", IN_PLACE, INSTALLED),
    "chart": Change(
        "other", IN_PLACE, INSTALLED, "[Kubernetes may refuse](addons.md#change-or-remove-a-chart)"
    ),
    "version": Change("1.0.1", IN_PLACE, INSTALLED),
    "namespace": Change(
        "other", RELEASE_STAYS, INSTALLED, "[Reinstall instead](addons.md#change-or-remove-a-chart)"
    ),
    "values": Change({"replicas": 3}, IN_PLACE, INSTALLED),
    **role_changes(
        {"eks.charts.sample": RELEASE | {"role": ROLE, "values": {"role": "${platform.role_arn}"}}}
    ),
}
TEAM = {"role_arn": "arn:aws:iam::111122223333:role/Team", "policy": "edit", "namespaces": ["a"]}
TEAMS = {"eks.access": [TEAM]}
EKS = {
    "enabled": Change(False, IN_PLACE, {"contiv.enabled": False}, FORGOTTEN),
    "version": Change(
        "1.36",
        {REPLACES_NODES, REPLACES_CONTIV_NODES},
        {"eks.version": "1.35"},
        "[You can only upgrade](eks.md#upgrade)",
        reversible=False,
    ),
    "public_cidrs": Change(["203.0.113.7/32"], IN_PLACE),
    "private_cidrs": Change(["10.8.0.0/16"], IN_PLACE),
    "admin_role_arns": Change(["arn:aws:iam::111122223333:role/Admin"], IN_PLACE),
    "access": Change([TEAM], IN_PLACE),
    "access[].role_arn": Change("arn:aws:iam::111122223333:role/Other", IN_PLACE, TEAMS),
    "access[].policy": Change("view", IN_PLACE, TEAMS),
    "access[].namespaces": Change(["*"], IN_PLACE, TEAMS),
    "node_policy_arns": Change(["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"], IN_PLACE),
    "manifests": Change(
        [str(ROOT / "examples/k8s/teams.yaml")],
        IN_PLACE,
        note="[Objects can be deleted](teams.md#changing-them)",
    ),
    "service_cidr": Change("172.21.0.0/16", CANNOT_DEPLOY),
    "node_pools": Change({"other": {}}, REPLACES_NODES, note="Only a removed or renamed pool is affected"),
    **{f"node_pools.<name>.{key}": change for key, change in NODE_POOL.items()},
    "fargate_profiles": Change(
        {"sample": [{"namespace": "a"}]}, IN_PLACE, note="A removed profile's pods stop"
    ),
    "fargate_profiles.<name>[].namespace": Change("b", REPLACES_PROFILE, PROFILE),
    "fargate_profiles.<name>[].labels": Change({"a": "b"}, REPLACES_PROFILE, PROFILE),
    "karpenter_values": Change({"logLevel": "debug"}, IN_PLACE),
    "coredns_values": Change({"replicaCount": 3}, IN_PLACE),
    "addons": Change({"aws-ebs-csi-driver": {}, "vpc-cni": {}}, IN_PLACE),
    **{f"addons.<name>.{key}": change for key, change in ADDON.items()},
    "charts": Change(
        {"sample": RELEASE}, IN_PLACE, note="[Renaming reinstalls](addons.md#change-or-remove-a-chart)"
    ),
    **{f"charts.<name>.{key}": change for key, change in CHART.items()},
    "create_spot_role": Change(True, IN_PLACE, note="Turn it on only once"),
    "log_retention_days": Change(30, IN_PLACE),
}
# Only the guard refuses a change of Contiv's fixed keys. CloudFormation would deploy it, and break etcd.
CONTIV = {
    "enabled": Change(False, NOTHING, note=FORGOTTEN),
    "kubernetes_name": Change("other", GUARDED, reversible=False),
    "etcd_version": Change("3.5.33", ROLLS_CONTIV),
    "instance_type": Change("m6i.large", REPLACES_CONTIV_NODES),
    "disk_gib": Change(50, REPLACES_CONTIV_NODES),
    "node_tags": Change({"team": "a"}, REPLACES_CONTIV_NODES),
    "backup_retention_days": Change(30, ROLLS_CONTIV),
    "log_retention_days": Change(30, IN_PLACE),
    "alarm_emails": Change(EMAILS, IN_PLACE),
    "runbook_url": Change(URL, IN_PLACE),
    "user": Change("other", REPLACES_CONTIV_NODES),
    "group": Change("other", REPLACES_CONTIV_NODES),
    "uid": Change(900, GUARDED, reversible=False),
    "gid": Change(900, GUARDED, reversible=False),
    "client_port": Change(12379, GUARDED, reversible=False),
    "peer_port": Change(12380, GUARDED, reversible=False),
    "data_dir": Change("/srv/data", GUARDED, reversible=False),
    "conf_dir": Change("/srv/conf", GUARDED, reversible=False),
}
SECTIONS = {"network": NETWORK, "etcd": ETCD, "eks": EKS, "contiv": CONTIV}
CHANGES = TOP | {
    f"{name}.{key}": change for name, section in SECTIONS.items() for key, change in section.items()
}
