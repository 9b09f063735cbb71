"""The guards that the app adds to those of its constructs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etcd_agent.common.guards import MOVES_VPC, Guard, as_value, fixed
from platform_app.settings.model import NetworkSettings, Settings

# The first three choose which stacks are deployed, and `-c protect=false` is meant for one deployment.
UNRECORDED = {"name", "account", "region", "protect"}


def source_guard(context: Mapping[str, Any]) -> Guard:
    """Records where the settings come from: the file, and the names of the context keys that override it."""
    sections = Settings.model_fields.keys() - UNRECORDED
    keys = sorted(key for key in context if key.partition(".")[0] in sections)
    file = [_portable(Path(str(context["settings"])))] if "settings" in context else []
    value = as_value([*file, *keys])
    problem = (
        f"This deployment has other settings than the last one (file: {as_value(file)}; other `-c` keys: "
        f"{as_value(keys)}). Did you forget `-c settings=<file>` or another `-c`?"
    )
    return Guard("settings", value, re.escape(value), problem)


def own_network_guards(network: NetworkSettings) -> list[Guard]:
    harm = "That needs new subnets, and CloudFormation cannot replace those that are in use."
    return [
        *fixed("network.vpc_id", harm=MOVES_VPC),
        *fixed("network.cidr", network.cidr, harm=harm),
        *fixed("network.zones", *network.zones, harm=harm),
    ]


def _portable(file: Path) -> str:
    """The same name in every checkout. CDK runs the app in the folder of cdk.json."""
    real, folder = file.resolve(), Path.cwd().resolve()
    return (real.relative_to(folder) if real.is_relative_to(folder) else file).as_posix()
