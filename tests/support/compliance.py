"""Settings that exercise cdk-nag, and a check for acknowledgements that no finding needs."""

import json
import re

from aws_cdk import Validations

from platform_app.compliance import PACKS

ALL_PACKS = {"compliance": {"packs": list(PACKS)}}
# Settings far from the defaults, for every setting that adds, removes or reshapes a resource.
UNUSUAL = {
    "name": "x" * 40,
    "tags": {"Name": "a b", "cost/center": "1"},
    "network": {"cidr": "192.168.0.0/20", "nat_gateways": 2},
    "etcd": {
        "members": 1,
        "spot": True,
        "cpu": 16384,
        "memory_mib": 122880,
        "architecture": "arm64",
        "namespace": ".".join(["n" * 52] * 4),
        "clients": [f"{'c' * 30}{number:02}" for number in range(25)],
        "enforce_access": False,
        "access": {f"{'c' * 30}{number:02}": {"read": ["p" * 256], "http": True} for number in range(25)},
        "allowed_cidrs": [f"10.{number}.0.0/16" for number in range(20)],
        "metrics_cidrs": [f"10.{number}.0.0/16" for number in range(20)],
        "load_balancer": True,
        "allowed_accounts": [f"4444555566{number:02}" for number in range(40)],
        "alarm_emails": ["a@example.com", "b@example.com"],
    },
    "eks": {
        "version": "1.35",
        "public_cidrs": ["203.0.113.0/24"],
        "private_cidrs": ["10.1.0.0/16"],
        "admin_role_arns": ["arn:aws:iam::111122223333:role/Admin"],
        "create_spot_role": True,
        "fargate_profiles": {"jobs": [{"namespace": "jobs"}]},
        "node_pools": {"arm": {"architectures": ["arm64"], "ami_alias": "bottlerocket@latest"}},
    },
}
# A replica's region, by the main region. UNUSUAL has no replica, because a replica requires the `region`
# setting, and UNUSUAL is also synthesized without that setting.
REPLICAS = {"us-east-1": "us-west-2", "us-gov-west-1": "us-gov-east-1", "cn-north-1": "cn-northwest-1"}


def replicated(shape, region="us-east-1"):
    return shape | {"region": region, "etcd": shape.get("etcd", {}) | {"replica_region": REPLICAS[region]}}


def without_pack(rule):
    return re.sub(r"^[\w.]+::[\w.]+-", "", rule)


def stale(assembly):
    """Returns the cdk-nag acknowledgements that match no finding, as pairs of construct path and rule."""
    report = json.loads((assembly.folder / "validation-report.json").read_text())
    used = {
        (finding["acknowledgedAt"], without_pack(finding["acknowledgedId"]))
        for plugin in report["pluginReports"]
        for finding in plugin.get("suppressedViolations", [])
    }
    given = {
        (path.removeprefix("/"), without_pack(rule))
        for file in assembly.folder.glob("*.metadata.json")
        for path, entries in json.loads(file.read_text()).items()
        for entry in entries
        if entry["type"] == Validations.ACKNOWLEDGED_RULES_METADATA_KEY
        for rule in entry["data"]
        # Count only cdk-nag's rules. CDK's own constructs also acknowledge rules of CDK's validator.
        if re.match("AwsSolutions|NIST|HIPAA|PCI", rule)
    }
    assert given
    assert not [path for path, _ in given if "/" not in path], "a whole stack is acknowledged"
    return given - used
