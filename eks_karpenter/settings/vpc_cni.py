"""Converts the `vpc-cni` add-on's booleans and numbers to strings where EKS's schema requires strings."""

import json
from fnmatch import fnmatchcase

from pydantic import JsonValue

from eks_karpenter.settings.values import Values

# The paths of the values that must be strings. Other values, such as `eniConfig.create` and the probes'
# timeouts, stay booleans and numbers.
_STRING_PATHS = (
    "enable*",
    "env.*",
    "init.env.*",
    "nodeAgent.enableCloudWatchLogs",
    "nodeAgent.enablePolicyEventLogs",
    "nodeAgent.*BindAddr",
    "resources.*",
)


def with_schema_types(configuration: Values, prefix: str = "") -> Values:
    return {key: _converted(prefix + key, value) for key, value in configuration.items()}


def _converted(path: str, value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return with_schema_types(value, f"{path}.")
    wants_text = any(fnmatchcase(path, pattern) for pattern in _STRING_PATHS)
    return json.dumps(value) if wants_text and isinstance(value, bool | int | float) else value
