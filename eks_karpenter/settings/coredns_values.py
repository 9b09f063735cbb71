"""Refuses values that CoreDNS's chart accepts, but that would leave the cluster without DNS."""

from eks_karpenter.settings.nested import at, items
from eks_karpenter.settings.values import Values

# The CoreDNS plugin that answers each probe. Without the plugin, the probe fails.
_PLUGIN_OF_PROBE = {"livenessProbe": "health", "readinessProbe": "ready"}


def check_coredns_values(values: Values) -> Values:
    if "servers" not in values:
        return values
    listed = {
        str(at(plugin, "name")) for server in items(values, "servers") for plugin in items(server, "plugins")
    }
    probed = [
        plugin for probe, plugin in _PLUGIN_OF_PROBE.items() if at(values, probe, "enabled") is not False
    ]
    if missing := [plugin for plugin in ("kubernetes", *probed) if plugin not in listed]:
        raise ValueError(
            f"servers replaces the chart's whole list, and lacks the plugins {', '.join(missing)}: copy the "
            "server of the zone `.` from the chart's values.yaml, and add yours beside it"
        )
    return values
