"""The app's own guards. A guard is a stack parameter that makes CloudFormation refuse a harmful change."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etcd_agent.common.guards import MOVES_VPC, Guard, as_value, fixed
from platform_app.settings.model import NetworkSettings, Settings

# `source_guard` ignores these context keys. `name`, `account` and `region` select which stacks are
# deployed, and `-c protect=false` is meant for a single deployment.
UNRECORDED = {"name", "account", "region", "protect"}


def source_guard(context: Mapping[str, Any]) -> Guard:
    """Returns a guard that refuses a deployment whose settings come from other sources than last time.

    The guard records the settings file's path and the keys of the `-c` overrides. It ignores their values.
    """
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
        # This guard has the value "none", so it refuses a switch to or from an existing VPC.
        *fixed("network.vpc_id", harm=MOVES_VPC),
        *fixed("network.cidr", network.cidr, harm=harm),
        *fixed("network.zones", *network.zones, harm=harm),
    ]


def _portable(file: Path) -> str:
    """Returns the file's path relative to the project, so that the guard's value is the same in any checkout.

    The project is the working directory, because CDK runs the app in the folder of cdk.json. The path of a
    file outside the project is returned as given.
    """
    real, folder = file.resolve(), Path.cwd().resolve()
    return (real.relative_to(folder) if real.is_relative_to(folder) else file).as_posix()
