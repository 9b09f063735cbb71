"""Refuses values that Karpenter's chart accepts, but that its controller would ignore or fail on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import NodePool
from eks_karpenter.settings.pools.fields import GO_DURATION, Form
from eks_karpenter.settings.values import Values

_SWITCH = Form("true|false", "true or false")
_PORT = Form(r"[1-9]\d{3,4}", "a port such as 8080")
_REFRESH = Form(r"[1-9]\d*[mh](\d+[sm])*|([6-9]\d|[1-9]\d\d+)s", "a duration of at least 1m, such as 5m")

VARIABLES: dict[str, tuple[str, Form | None]] = {
    "AMI_REFRESH_INTERVAL": ("settings.amiRefreshInterval", _REFRESH),
    "BATCH_IDLE_DURATION": ("settings.batchIdleDuration", GO_DURATION),
    "BATCH_MAX_DURATION": ("settings.batchMaxDuration", GO_DURATION),
    "CLUSTER_CA_BUNDLE": ("settings.clusterCABundle", Form(r"[A-Za-z0-9+/]+=*", "a certificate in base64")),
    "CLUSTER_ENDPOINT": ("settings.clusterEndpoint", Form(r"https://\S+", "an https:// address")),
    "CLUSTER_NAME": ("settings.clusterName", None),
    "CPU_REQUESTS": ("controller.resources", None),
    "DISABLE_CLUSTER_STATE_OBSERVABILITY": ("settings.disableClusterStateObservability", _SWITCH),
    "DISABLE_DRY_RUN": ("settings.disableDryRun", _SWITCH),
    "EKS_CONTROL_PLANE": ("settings.eksControlPlane", _SWITCH),
    "ENABLE_ZONAL_SHIFT": ("settings.enableZonalShift", _SWITCH),
    "FEATURE_GATES": ("settings.featureGates", None),
    "HEALTH_PROBE_PORT": ("controller.healthProbe.port", _PORT),
    "IGNORE_DRA_REQUESTS": ("settings.ignoreDRARequests", _SWITCH),
    "INTERRUPTION_QUEUE": ("settings.interruptionQueue", None),
    "ISOLATED_VPC": ("settings.isolatedVPC", _SWITCH),
    "KARPENTER_SERVICE": ("fullnameOverride", None),
    "KUBERNETES_MIN_VERSION": ("its own constant", None),
    "LOG_ERROR_OUTPUT_PATHS": ("logErrorOutputPaths", None),
    "LOG_LEVEL": ("logLevel", Form("debug|info|error", "debug, info or error")),
    "LOG_OUTPUT_PATHS": ("logOutputPaths", None),
    "MEMORY_LIMIT": ("controller.resources", None),
    "METRICS_PORT": ("controller.metrics.port", _PORT),
    "MIN_VALUES_POLICY": ("settings.minValuesPolicy", Form("Strict|BestEffort", "Strict or BestEffort")),
    "PREFERENCE_POLICY": ("settings.preferencePolicy", Form("Respect|Ignore", "Respect or Ignore")),
    "RESERVED_ENIS": ("settings.reservedENIs", Form(r"\d\d?", "a number of network interfaces")),
    "SUBNET_REFRESH_INTERVAL": ("settings.subnetRefreshInterval", _REFRESH),
    "SYSTEM_NAMESPACE": ("the release's namespace", None),
    "VM_MEMORY_OVERHEAD_PERCENT": (
        "settings.vmMemoryOverheadPercent",
        Form(r"0(\.\d+)?", "a fraction such as 0.075"),
    ),
}
"""The environment variables that the chart sets on the controller.

Each maps to its source, usually a Helm value, and to the form that the value must have, or None if the form
is not checked.
"""


def check_karpenter_values(values: Values) -> Values:
    problems = [*_option_problems(values), *_variable_problems(values), *_container_problems(values)]
    if problems:
        raise ValueError("; ".join(problems))
    return values


def uses_zonal_shift(values: Values) -> bool:
    return _text(at(values, "settings", "enableZonalShift")) == "true"


def check_feature_gates(values: Values, pools: Mapping[str, NodePool]) -> None:
    """Raises ValueError if the values turn off a feature gate that a pool needs."""
    for name, pool in pools.items():
        needed = {
            "staticCapacity": pool.is_static,
            "reservedCapacity": pool.class_spec.get("capacityReservationSelectorTerms"),
        }
        for gate, is_needed in needed.items():
            if is_needed and _text(at(values, "settings", "featureGates", gate)) == "false":
                raise ValueError(
                    f"remove karpenter_values.settings.featureGates.{gate}: the pool {name} needs it on"
                )


def _text(value: Any) -> str:
    """Returns a value as the chart writes it into an environment variable."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _option_problems(values: Values) -> Iterator[str]:
    for path, form in VARIABLES.values():
        value = at(values, *path.split("."))
        if form and value not in (None, "") and not re.fullmatch(form.pattern, _text(value), re.ASCII):
            yield f"{path} must be {form.wanted}"
    for gate, value in (at(values, "settings", "featureGates") or {}).items():
        if _text(value) not in ("true", "false"):
            yield f"settings.featureGates.{gate} must be true or false"
    # The chart omits a value that is false or zero, and the controller then uses its default. These two keys
    # default to something else, so the user's value would be lost. The test `== 0` also matches False.
    for key in ("ignoreDRARequests", "vmMemoryOverheadPercent"):
        if (value := at(values, "settings", key)) == 0:
            yield f'write settings.{key} as "{_text(value)}", in quotes: the chart would ignore it otherwise'


def _variable_problems(values: Values) -> Iterator[str]:
    env = (at(values, "controller") or {}).get("env", [])
    if not (isinstance(env, list) and all(isinstance(at(item, "name"), str) for item in env)):
        yield "controller.env must be a list, such as [{name: KUBE_CLIENT_QPS, value: '300'}]"
        return
    names = [item["name"] for item in env]
    for name, item in dict(zip(names, env, strict=True)).items():
        if name in VARIABLES:
            source, _ = VARIABLES[name]
            yield f"remove {name} from controller.env: the chart sets it from {source}"
        elif names.count(name) > 1:
            yield f"list {name} in controller.env only once"
        elif not isinstance(item.get("value", ""), str):
            yield f"put the value of {name} in controller.env in quotes"


def _container_problems(values: Values) -> Iterator[str]:
    controller = at(values, "controller") or {}
    if at(controller, "image", "tag") and "digest" not in controller["image"]:
        yield "set controller.image.digest too, or make it null: the chart's digest would win over your tag"
    metrics_port = (controller.get("metrics") or {}).get("port", 8080)
    probe_port = (controller.get("healthProbe") or {}).get("port", 8081)
    if not (metrics_port and probe_port) or str(metrics_port) == str(probe_port):
        yield "give controller.metrics and controller.healthProbe a port each. They have 8080 and 8081"
    for key in ("logOutputPaths", "logErrorOutputPaths"):
        paths = values.get(key) or []
        for path in paths if isinstance(paths, list) else [paths]:
            is_stream = re.fullmatch("(/dev/)?std(out|err)|/dev/null", str(path))
            if not (is_stream or controller.get("extraVolumeMounts")):
                yield f"use stdout or stderr in {key}, or mount a volume: the controller's disk is read-only"
