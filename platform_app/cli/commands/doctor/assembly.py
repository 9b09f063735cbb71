"""Reads the stacks from a cloud assembly."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eks_karpenter.settings.nested import at


class Template(dict[str, Any]):
    def resources(self, kind: str) -> dict[str, dict[str, Any]]:
        """The properties of each resource of one type, by logical id."""
        return {
            logical_id: resource.get("Properties", {})
            for logical_id, resource in self.get("Resources", {}).items()
            if at(resource, "Type") == kind
        }


def joined(value: Any, stand_in: Callable[[Any], str]) -> str:
    """The text of a property. `stand_in` gives the text of each part that only CloudFormation knows."""
    if isinstance(value, str):
        return value
    match value:
        case {"Fn::Join": [str(separator), list(parts)]}:
            return separator.join(joined(part, stand_in) for part in parts)
    return stand_in(value)


@dataclass(frozen=True)
class Stack:
    name: str
    account: str | None
    region: str | None
    """None stands for the region of the credentials, and likewise for `account`."""
    template: Template
    bootstrap_parameter: str | None = None
    """The SSM parameter in which `cdk bootstrap` has put its version."""
    bootstrap_version: int = 0
    image_platforms: frozenset[str] = frozenset()
    """Such as linux/arm64. An image for the platform of the machine that builds it has an empty one."""


def read_stacks(folder: Path) -> list[Stack]:
    artifacts = _read(folder / "manifest.json")["artifacts"]
    stacks = []
    for id, artifact in artifacts.items():
        if artifact["type"] != "aws:cloudformation:stack":
            continue
        properties = artifact["properties"]
        account, region = artifact["environment"].removeprefix("aws://").split("/")
        assets = [artifacts[each] for each in artifact.get("dependencies", [])]
        images = [
            image["source"]
            for each in assets
            if each["type"] == "cdk:asset-manifest"
            for image in _read(folder / each["properties"]["file"]).get("dockerImages", {}).values()
        ]
        stacks.append(
            Stack(
                name=properties.get("stackName", id),
                account=None if account == "unknown-account" else account,
                region=None if region == "unknown-region" else region,
                template=Template(_read(folder / properties["templateFile"])),
                bootstrap_parameter=properties.get("bootstrapStackVersionSsmParameter"),
                bootstrap_version=properties.get("requiresBootstrapStackVersion", 0),
                image_platforms=frozenset(image.get("platform", "") for image in images),
            )
        )
    return stacks


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
