"""Reads the stacks from a cloud assembly, which is the folder that `cdk synth` writes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eks_karpenter.settings.nested import at


class Template(dict[str, Any]):
    """A parsed CloudFormation template."""

    def resources(self, kind: str) -> dict[str, dict[str, Any]]:
        """Returns the properties of each resource of the type `kind`, by logical id."""
        return {
            logical_id: resource.get("Properties", {})
            for logical_id, resource in self.get("Resources", {}).items()
            if at(resource, "Type") == kind
        }


def joined(value: Any, stand_in: Callable[[Any], str]) -> str:
    """Returns a template's value as text, resolving any `Fn::Join`.

    Other expressions, such as `Ref`, have no value until deployment. `stand_in` is called with each such
    expression, and returns the text to put in its place.
    """
    if isinstance(value, str):
        return value
    match value:
        case {"Fn::Join": [str(separator), list(parts)]}:
            return separator.join(joined(part, stand_in) for part in parts)
    return stand_in(value)


@dataclass(frozen=True)
class Stack:
    """A synthesized stack, which may or may not be deployed."""

    name: str
    account: str | None
    """The account to deploy to, or None for the account of the credentials."""
    region: str | None
    """The region to deploy to, or None for the default region."""
    template: Template
    bootstrap_parameter: str | None = None
    """The name of the SSM parameter in which `cdk bootstrap` stores the bootstrap's version."""
    bootstrap_version: int = 0
    """The lowest version of the bootstrap that the stack needs."""
    image_platforms: frozenset[str] = frozenset()
    """The platforms of the stack's Docker images, such as linux/arm64, or "" for an image that sets none."""


def read_stacks(folder: Path) -> list[Stack]:
    artifacts = _read(folder / "manifest.json")["artifacts"]
    stacks = []
    for id, artifact in artifacts.items():
        if artifact["type"] != "aws:cloudformation:stack":
            continue
        properties = artifact["properties"]
        account, region = artifact["environment"].removeprefix("aws://").split("/")
        dependencies = [artifacts[name] for name in artifact.get("dependencies", [])]
        images = [
            image["source"]
            for dependency in dependencies
            if dependency["type"] == "cdk:asset-manifest"
            for image in _read(folder / dependency["properties"]["file"]).get("dockerImages", {}).values()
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
