"""Reads the configuration and context of the CDK project in the current folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platform_app.cli.errors import CommandError

CONFIG = "cdk.json"
LOOKUPS = "cdk.context.json"


def context(cli_context: Mapping[str, str]) -> dict[str, Any]:
    """Returns the context that the CDK CLI would give the app, with `cli_context` as its `-c` options."""
    user_context = read_config(Path.home() / f".{CONFIG}").get("context", {})
    project_context = read_config(Path(CONFIG)).get("context", {})
    return {**user_context, **read_config(Path(LOOKUPS)), **project_context, **cli_context}


def configured(option: str) -> str | None:
    """Returns a CDK CLI option, such as `app` or `profile`, from cdk.json or else from ~/.cdk.json."""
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
