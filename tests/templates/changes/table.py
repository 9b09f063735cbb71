"""A change of each setting, and its effects. The drill checks them, and the settings reference shows them."""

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


@dataclass(frozen=True)
class Change:
    to: object
    effects: str | set
    given: dict = field(default_factory=dict)
    """Settings that hold before the change, by dotted key. `<name>` is `sample`."""
    note: str = ""
    """What the reference adds, where the templates cannot tell."""
    reversible: bool = True
    guarded: bool = False
    """The change is refused, and has its effects only with `--parameters`. So are all that cannot deploy."""

    @property
    def refused(self):
        return self.guarded or self.expected == {CANNOT_DEPLOY}

    @property
    def expected(self):
        return {self.effects} if isinstance(self.effects, str) else self.effects

    def __str__(self):
        text = (
            ", ".join(sorted(self.expected)).replace(CANNOT_DEPLOY, "**Fixed**").replace(GUARDED, "**Fixed**")
        )
        text = text.replace(SECOND_PLATFORM, f"**Fixed**: {SECOND_PLATFORM}")
        text = f"**Guarded**: {text}" if self.guarded else text
        return f"{text[0].upper()}{text[1:]}{f'; {self.note}' if self.note else ''}"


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
FORGOTTEN = "`false` [leaves its stack deployed](#turning-a-part-off)"
BY_FIELD = "[not for every field](node-pools.md#what-replaces-nodes)"
WITH_CONTIV, SIDECARS = {"contiv.enabled": True}, "clients with a sidecar restart too"
URL, EMAILS = "https://wiki.example.com/runbook", ["on-call@example.com"]

TOP = {
    "name": Change("other", SECOND_PLATFORM),
    "account": Change("444455556666", SECOND_PLATFORM, PLACE),
    "region": Change("eu-west-1", SECOND_PLATFORM, PLACE),
    "tags": Change(
        {"team": "b"},
        REPLACES_NODES,
        {"tags": {"team": "a"}},
        "[change it alone](#changing-a-deployed-platform)",
    ),
    "protect": Change(True, IN_PLACE),
    "compliance.packs": Change(["hipaa"], NOTHING),
}
NETWORK = {
    "vpc_id": Change(vpc.VPC_ID, CANNOT_DEPLOY, PLACE),
    "subnet_ids": Change(
        vpc.subnet_ids(1, "abd"), CANNOT_DEPLOY, EXISTING, "naming those in use changes nothing"
    ),
    "control_plane_subnet_ids": Change(
        vpc.subnet_ids(5, "bc"),
        CANNOT_DEPLOY,
        EXISTING | {"network.control_plane_subnet_ids": vpc.subnet_ids(5, "ab")},
    ),
    "cidr": Change("10.1.0.0/16", CANNOT_DEPLOY),
    "nat_gateways": Change(3, IN_PLACE, note="connections through a changed route break"),
    "zones": Change(["us-east-1a", "us-east-1b", "us-east-1d"], CANNOT_DEPLOY, PLACE),
    "flow_log_retention_days": Change(30, IN_PLACE),
}
ETCD = {
    "enabled": Change(False, IN_PLACE, note=FORGOTTEN),
    "members": Change(5, ROLLS_ETCD),
    "namespace": Change(
        "other.local", {ROLLS_ETCD, REPLACES_NAMESPACE}, note="every client's endpoint changes", guarded=True
    ),
    "version": Change(
        "3.6.14",
        ROLLS_ETCD,
        note="[one minor version at a time](operating.md#upgrade-etcd)",
        reversible=False,
    ),
    "spot": Change(True, ROLLS_ETCD),
    "clients": Change(
        ["default", "other"],
        ROLLS_ETCD,
        {"etcd.enforce_access": False},
        "a removal can be [guarded](#deployments-that-are-refused)",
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
        ["444455556666"], ROLLS_ETCD, {"etcd.load_balancer": True}, "only for the first and the last"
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
    "backup_retention_days": Change(30, ROLLS_ETCD, note="guarded with `lock_backups`"),
    "lock_backups": Change(
        True,
        IN_PLACE,
        PLACE | {"etcd.replica_region": "eu-west-1"},
        "only from `false` to `true`",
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
        "but [prefix delegation](node-pools.md#pods-per-node) replaces nodes",
    ),
    "role.namespace": Change("other", IN_PLACE, ADDON_ROLE),
    **role_changes(ADDON_ROLE),
}
RELEASE = {"repository": "https://charts.example.com", "version": "1.0.0"}
INSTALLED = {"eks.charts.sample": RELEASE}
ADDON["after_chart"] = Change(
    "sample", NOTHING, INSTALLED | {"eks.addons.sample": {}}, "only the order of later deployments"
)
CHART = {
    "repository": Change("https://other.example.com", IN_PLACE, INSTALLED),
    "chart": Change("other", IN_PLACE, INSTALLED, "[if Helm can](addons.md#charts)"),
    "version": Change("1.0.1", IN_PLACE, INSTALLED),
    "namespace": Change("other", RELEASE_STAYS, INSTALLED, "see [how to move one](addons.md#charts)"),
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
        "[upwards only](eks.md#upgrade)",
        False,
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
        note="see [what is deleted](teams.md#changing-them)",
    ),
    "service_cidr": Change("172.21.0.0/16", CANNOT_DEPLOY),
    "node_pools": Change(
        {"other": {}}, REPLACES_NODES, note="only those of a pool that is removed or renamed"
    ),
    **{f"node_pools.<name>.{key}": change for key, change in NODE_POOL.items()},
    "fargate_profiles": Change(
        {"sample": [{"namespace": "a"}]}, IN_PLACE, note="a removed profile's pods stop"
    ),
    "fargate_profiles.<name>[].namespace": Change("b", REPLACES_PROFILE, PROFILE),
    "fargate_profiles.<name>[].labels": Change({"a": "b"}, REPLACES_PROFILE, PROFILE),
    "karpenter_values": Change({"logLevel": "debug"}, IN_PLACE),
    "coredns_values": Change({"replicaCount": 3}, IN_PLACE),
    "addons": Change(
        {"aws-ebs-csi-driver": {}, "vpc-cni": {}}, IN_PLACE, note="see [removing](addons.md#add-ons)"
    ),
    **{f"addons.<name>.{key}": change for key, change in ADDON.items()},
    "charts": Change({"sample": RELEASE}, IN_PLACE, note="see [renaming](addons.md#charts)"),
    **{f"charts.<name>.{key}": change for key, change in CHART.items()},
    "create_spot_role": Change(True, IN_PLACE, note="turn it on only once"),
    "log_retention_days": Change(30, IN_PLACE),
}
# Only the guard refuses Contiv's fixed keys. CloudFormation would deploy them, and break the store.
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
CHANGES = TOP | {f"{name}.{key}": each for name, section in SECTIONS.items() for key, each in section.items()}
