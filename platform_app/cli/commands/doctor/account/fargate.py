"""How many Fargate vCPUs the stacks take."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from eks_karpenter.settings.charts import COREDNS, KARPENTER
from eks_karpenter.settings.nested import at, items
from etcd_fargate.settings import FARGATE_SIZES
from platform_app.cli.commands.doctor.assembly import Template, joined

UNITS = 1024
# Each chart that runs on Fargate, the value that counts its pods, and the path of a pod's resources.
CHARTS = {COREDNS.name: ("replicaCount", ()), KARPENTER.name: ("replicas", ("controller",))}
# Karpenter's chart has this default, and the platform sets it for CoreDNS.
REPLICAS = 2


@dataclass(frozen=True)
class Load:
    spot: bool
    running: float
    """The vCPUs in use between deployments."""
    peak: float
    """The vCPUs in use while a deployment starts new tasks beside the old ones."""


def loads(template: Template) -> Iterator[Load]:
    yield from _services(template)
    yield from _charts(template)


def _services(template: Template) -> Iterator[Load]:
    tasks = template.resources("AWS::ECS::TaskDefinition")
    for service in template.resources("AWS::ECS::Service").values():
        providers = {str(at(each, "CapacityProvider")) for each in items(service, "CapacityProviderStrategy")}
        on_fargate = service.get("LaunchType") == "FARGATE" or providers & {"FARGATE", "FARGATE_SPOT"}
        units = str(at(tasks.get(at(service, "TaskDefinition", "Ref")), "Cpu"))
        count = service.get("DesiredCount", 1)
        # A service of the user's own can take its size from a parameter.
        if on_fargate and units.isdigit() and isinstance(count, int):
            size = int(units) / UNITS
            # ECS replaces a task as soon as it has room for one more.
            yield Load(providers == {"FARGATE_SPOT"}, count * size, (count + 1) * size)


def _charts(template: Template) -> Iterator[Load]:
    for release in template.resources("Custom::AWSCDK-EKS-HelmChart").values():
        if release.get("Owned") and release["Release"] in CHARTS:
            count_key, path = CHARTS[release["Release"]]
            values = json.loads(joined(release["Values"], lambda _: "unknown"))
            count = values.get(count_key)
            size = _pod_size(at(values, *path, "resources", "requests", "cpu"))
            total = size * (count if isinstance(count, int) else REPLICAS)
            # Kubernetes stops an old pod first if a new one cannot start.
            yield Load(spot=False, running=total, peak=total)


def _pod_size(request: Any) -> float:
    """Fargate rounds a pod's request up to one of its sizes."""
    quantity = re.fullmatch(r"(\d*\.?\d+)(m?)", str(request))
    vcpus = float(quantity[1]) / (1000 if quantity[2] else 1) if quantity else 0
    return min((units / UNITS for units in FARGATE_SIZES if units / UNITS >= vcpus), default=vcpus)
