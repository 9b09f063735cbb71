"""Reads the configuration and context of the CDK project in the current folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platform_app.cli.errors import CommandError

CONFIG, LOOKUPS = "cdk.json", "cdk.context.json"


def context(given: Mapping[str, str]) -> dict[str, Any]:
    """What the CDK CLI gives the app, with `given` as its `-c` options."""
    users, projects = (
        read_config(path).get("context", {}) for path in (Path.home() / f".{CONFIG}", Path(CONFIG))
    )
    return {**users, **read_config(Path(LOOKUPS)), **projects, **given}


def configured(option: str) -> str | None:
    """What the CDK CLI uses when it is not given this option, such as `app` or `profile`."""
    return read_config(Path(CONFIG)).get(option) or read_config(Path.home() / f".{CONFIG}").get(option)


def read_config(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise CommandError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("context", {}), dict):
        raise CommandError(f'{path} must hold a JSON object, such as {{"context": {{}}}}')
    return content
