"""Helpers that synthesize the EKS stack and read its template, with references resolved to placeholders."""

import json
import os
from pathlib import Path

from tests.kubernetes.deployer import CHART, MANIFEST, dependencies, objects, placeholder
from tests.support.intrinsics import resolve
from tests.support.synth import resources, synthesize
from tests.support.tools import unavailable

EVERY_OPTION = {
    "version": "1.35",
    "public_cidrs": ["203.0.113.0/24"],
    "private_cidrs": ["10.100.0.0/16"],
    "admin_role_arns": ["arn:aws:iam::111122223333:role/team/Admin"],
    "service_cidr": "192.168.8.0/21",
    "create_spot_role": True,
    "log_retention_days": 7,
    "fargate_profiles": {"jobs": [{"namespace": "jobs-*", "labels": {"size": "small"}}]},
    "karpenter_values": {
        "logLevel": "debug",
        "settings": {"featureGates": {"spotToSpotConsolidation": True}},
        "controller": {"env": [{"name": "NOTE", "value": 'a "quoted" $(word) \\ é'}]},
        "nodeSelector": None,
    },
    "coredns_values": {"replicaCount": 3, "resources": {"limits": {"cpu": "500m"}}},
    "node_pools": {
        "default": {"limits": {"cpu": 64}, "disk_gib": 40},
        "gpu": {
            "capacity_types": ["on-demand", "spot"],
            "architectures": ["arm64"],
            "instance_categories": ["g"],
            "min_instance_generation": 5,
            "limits": {"memory": "400Gi", "nvidia.com/gpu": 8},
            "labels": {"example.com/team": "vision", "flag": ""},
            "taints": [{"key": "nvidia.com/gpu"}, {"key": "team", "value": "vision", "effect": "NoExecute"}],
            "disruption": {
                "consolidation_policy": "Balanced",
                "consolidate_after": "1h30m",
                "budget": 2,
                "expire_after": "720h",
                "termination_grace_period": "Never",
            },
            "disk_gib": 200,
            "ami_alias": "bottlerocket@v1.65.0",
        },
    },
}


def default_template():
    return synthesize().templates["eks"]


def changed_template():
    """Returns the EKS stack's template with the settings in EVERY_OPTION, and a tag."""
    return synthesize({"eks": EVERY_OPTION, "tags": {"team": "platform"}}).templates["eks"]


def karpenter_crds():
    folder = os.environ.get("KARPENTER_CRDS")
    return Path(folder or unavailable("set KARPENTER_CRDS to a folder of Karpenter's CRDs"))


def resolved(template, kind, lookup=placeholder):
    """Returns the properties of each resource of a type, by logical id, with their references resolved."""
    return {name: resolve(properties, lookup) for name, properties in resources(template, kind).items()}


def charts(template):
    """Returns the properties of each Helm chart, by release name."""
    return {chart["Release"]: chart for chart in resolved(template, CHART).values()}


def values(template, release):
    return json.loads(charts(template)[release]["Values"])


def specs(template, kind):
    """Returns the `spec` of each Kubernetes object of a kind, by name."""
    return {item["metadata"]["name"]: item["spec"] for item in objects(template) if item["kind"] == kind}


def named(template, what):
    """Returns the logical ids that match `what`, and fails if there are none.

    `what` is a resource type, the name of a Helm release, or a Kubernetes kind that a manifest contains.
    """
    found = {
        *resources(template, what),
        *(name for name, chart in resources(template, CHART).items() if chart["Release"] == what),
        *(
            name
            for name, manifest in resolved(template, MANIFEST).items()
            if any(item["kind"] == what for item in json.loads(manifest["Manifest"]))
        ),
    }
    assert found, f"the template has no {what}"
    return found


def outlive(template, name):
    """Returns every resource that `name` depends on, directly or indirectly.

    CloudFormation creates these resources before `name`, and deletes them after it.
    """
    direct = dependencies(template)
    found, pending = set(), [name]
    while pending:
        new = direct[pending.pop()] - found
        found |= new
        pending += new
    return found
