"""Reads the templates of a synthesized stage, and follows references and dependencies across stacks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any


@dataclass(eq=False)
class Template:
    path: Path
    body: dict[str, Any]
    parent: "Resource | None"
    """The resource that deploys this template as a nested stack, or None for a top-level stack."""
    resources: "dict[str, Resource]" = field(default_factory=dict)
    earlier_stacks: "list[Template]" = field(default_factory=list)
    """The stacks that this stack depends on, directly or indirectly."""


@dataclass(eq=False)
class Resource:
    template: Template
    logical_id: str
    type: str
    properties: dict[str, Any]
    depends_on: list[str]
    nested: Template | None = None
    """The template that this resource deploys, if the resource is a nested stack."""

    @cached_property
    def _direct_dependencies(self) -> "set[Resource]":
        names = {*self.depends_on, *_references(self.properties)}
        return {self.template.resources[name] for name in names & self.template.resources.keys()}

    def comes_after(self, other: "Resource") -> bool:
        """Returns whether CloudFormation creates this resource after `other` and deletes it before."""
        pending: list[Resource] = []
        # A resource inherits the dependencies of its own stack and of every enclosing stack.
        enclosing: Resource | None = self
        while enclosing:
            pending += enclosing._direct_dependencies
            for stack in enclosing.template.earlier_stacks:
                pending += stack.resources.values()
            enclosing = enclosing.template.parent
        reached = set(pending)
        while pending and other not in reached:
            resource = pending.pop()
            nested_resources = resource.nested.resources.values() if resource.nested else ()
            earlier = resource._direct_dependencies.union(nested_resources)
            pending += earlier - reached
            reached |= earlier
        return other in reached


def _references(value: Any) -> Iterator[str]:
    """Yields the name in every `Ref` and `Fn::GetAtt` inside `value`."""
    match value:
        case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), _]}:
            yield name
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _references(item)


class Assembly:
    """The resources of all stacks, including nested stacks, in one stage's cloud assembly."""

    def __init__(self, folder: Path) -> None:
        self.resources: list[Resource] = []
        self._stacks: dict[str, Template] = {}
        self._exports: dict[str, tuple[Template, Any]] = {}

        artifacts = _read(folder / "manifest.json")["artifacts"]
        # A nested stack's template is a file asset. `_load` finds the file by the asset's hash, which appears
        # in the TemplateURL of the parent stack's resource.
        self._nested = {
            asset_hash: folder / asset["source"]["path"]
            for artifact in artifacts.values()
            if artifact["type"] == "cdk:asset-manifest"
            for asset_hash, asset in _read(folder / artifact["properties"]["file"]).get("files", {}).items()
            if asset["source"].get("path", "").endswith(".nested.template.json")
        }
        templates = {}
        for id, artifact in artifacts.items():
            if artifact["type"] == "aws:cloudformation:stack":
                templates[id] = self._load(folder / artifact["properties"]["templateFile"], None)
                self._stacks[artifact["properties"].get("stackName", id)] = templates[id]
        for id, template in templates.items():
            earlier = [id]
            for stack in earlier:  # The loop appends to this list, to reach indirect dependencies.
                needed = artifacts[stack].get("dependencies", [])
                earlier += [other for other in needed if other in templates and other not in earlier]
            template.earlier_stacks = [templates[stack] for stack in earlier[1:]]

    def _load(self, path: Path, parent: Resource | None) -> Template:
        template = Template(path, _read(path), parent)
        for logical_id, body in template.body.get("Resources", {}).items():
            depends_on = body.get("DependsOn", [])
            resource = template.resources[logical_id] = Resource(
                template,
                logical_id,
                body["Type"],
                body.get("Properties", {}),
                [depends_on] if isinstance(depends_on, str) else depends_on,
            )
            self.resources.append(resource)
            url = str(resource.properties.get("TemplateURL"))
            for asset_hash, nested_path in self._nested.items():
                if asset_hash in url:
                    resource.nested = self._load(nested_path, resource)
        for output in template.body.get("Outputs", {}).values():
            if "Export" in output:
                self._exports[str(output["Export"]["Name"])] = template, output["Value"]
        return template

    def source(self, template: Template, value: Any) -> Resource | str:
        """Returns the resource that `value` refers to, even in another stack.

        If `value` refers to no resource in this assembly, returns `value` as text.
        """
        parent = template.parent
        match value:
            case {"Ref": name} if name in template.resources:
                return template.resources[name]
            case {"Ref": name} if parent and name in parent.properties.get("Parameters", {}):
                return self.source(parent.template, parent.properties["Parameters"][name])
            case {"Fn::GetAtt": [name, str(output)]} if nested := template.resources[name].nested:
                return self.source(nested, nested.body["Outputs"][output.removeprefix("Outputs.")]["Value"])
            case {"Fn::ImportValue": str(name)} if name in self._exports:
                return self.source(*self._exports[name])
            case {"Fn::GetStackOutput": {"StackName": str(name), "OutputName": output}} if (
                name in self._stacks
            ):
                return self.source(self._stacks[name], self._stacks[name].body["Outputs"][output]["Value"])
        return str(value)


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
