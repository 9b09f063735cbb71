"""Works out from a template how many Fargate vCPUs its ECS services and Helm charts use."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from eks_karpenter.settings.charts import COREDNS, KARPENTER
from eks_karpenter.settings.nested import at, items
from etcd_fargate.settings import FARGATE_SIZES
from platform_app.cli.commands.doctor.assembly import Template, joined

UNITS_PER_VCPU = 1024
# The charts that run on Fargate, by release name. Each entry says where to look in the chart's values: the
# key of the replica count, and the path to the section that holds `resources`.
CHARTS = {COREDNS.name: ("replicaCount", ()), KARPENTER.name: ("replicas", ("controller",))}
# The replica count if the values give none. It is the default of Karpenter's chart, and the count that the
# platform sets for CoreDNS.
DEFAULT_REPLICAS = 2


@dataclass(frozen=True)
class Load:
    """The Fargate vCPUs that one ECS service or one chart uses."""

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
        providers = {
            str(at(strategy, "CapacityProvider")) for strategy in items(service, "CapacityProviderStrategy")
        }
        on_fargate = service.get("LaunchType") == "FARGATE" or providers & {"FARGATE", "FARGATE_SPOT"}
        units = str(at(tasks.get(at(service, "TaskDefinition", "Ref")), "Cpu"))
        count = service.get("DesiredCount", 1)
        # Skip a service whose size or count is an expression, as it can be in a user's own stack.
        if on_fargate and units.isdigit() and isinstance(count, int):
            size = int(units) / UNITS_PER_VCPU
            # A rolling deployment can proceed with room for just one extra task.
            yield Load(providers == {"FARGATE_SPOT"}, count * size, (count + 1) * size)


def _charts(template: Template) -> Iterator[Load]:
    for release in template.resources("Custom::AWSCDK-EKS-HelmChart").values():
        # `Owned` marks the charts that the platform installs, as opposed to the user's CDK code.
        if release.get("Owned") and release["Release"] in CHARTS:
            count_key, path = CHARTS[release["Release"]]
            values = json.loads(joined(release["Values"], lambda _: "unknown"))
            count = values.get(count_key)
            size = _pod_size(at(values, *path, "resources", "requests", "cpu"))
            total = size * (count if isinstance(count, int) else DEFAULT_REPLICAS)
            # A rolling update needs no extra room: the charts' `maxUnavailable` lets an old pod stop first.
            yield Load(spot=False, running=total, peak=total)


def _pod_size(request: Any) -> float:
    """Returns the vCPUs that Fargate gives a pod: its CPU request, rounded up to a Fargate size."""
    quantity = re.fullmatch(r"(\d*\.?\d+)(m?)", str(request))
    vcpus: float = 0
    if quantity:
        number, milli = quantity.groups()
        vcpus = float(number) / 1000 if milli else float(number)
    sizes = (units / UNITS_PER_VCPU for units in FARGATE_SIZES)
    return min((size for size in sizes if size >= vcpus), default=vcpus)
