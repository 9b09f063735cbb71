"""EKS's schema for the `vpc-cni` add-on wants most of its switches and numbers as text."""

import json
from fnmatch import fnmatchcase

from pydantic import JsonValue

from eks_karpenter.settings.values import Values

# Other values, such as `eniConfig.create` and the probes' timeouts, are real booleans and numbers.
_TEXT = (
    "enable*",
    "env.*",
    "init.env.*",
    "nodeAgent.enableCloudWatchLogs",
    "nodeAgent.enablePolicyEventLogs",
    "nodeAgent.*BindAddr",
    "resources.*",
)


def as_eks_wants(configuration: Values, prefix: str = "") -> Values:
    return {key: _converted(prefix + key, value) for key, value in configuration.items()}


def _converted(path: str, value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return as_eks_wants(value, f"{path}.")
    wants_text = any(fnmatchcase(path, pattern) for pattern in _TEXT)
    return json.dumps(value) if wants_text and isinstance(value, bool | int | float) else value
