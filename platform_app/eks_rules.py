"""Reimplements AwsSolutions' rules EKS1 and EKS2, because cdk-nag does not check an `aws_eks_v2` cluster."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etcd_agent.common.validator import Violation

LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")


def eks_violations(templates: list[Path]) -> Iterator[Violation]:
    """Yields the violations in `templates` under cdk-nag's rule ids, so that `acknowledge` works on them."""
    for path in templates:
        for name, resource in json.loads(path.read_bytes()).get("Resources", {}).items():
            if resource["Type"] == "AWS::EKS::Cluster":
                for rule, message in _findings(resource["Properties"]):
                    yield Violation(f"AwsSolutions-{rule}", message, path, name)


def _findings(cluster: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if cluster["ResourcesVpcConfig"].get("EndpointPublicAccess") is not False:
        yield "EKS1", "The EKS cluster's Kubernetes API has a public endpoint."
    enabled = cluster.get("Logging", {}).get("ClusterLogging", {}).get("EnabledTypes", [])
    for kind in LOG_TYPES:
        if {"Type": kind} not in enabled:
            yield f"EKS2[LogExport::{kind}]", f"The EKS cluster does not publish its {kind} log."
