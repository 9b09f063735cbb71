"""The resources of a synthesized stage, with references and dependencies followed across its stacks."""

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
    """For a nested stack, the resource that deploys it."""
    resources: "dict[str, Resource]" = field(default_factory=dict)
    after: "list[Template]" = field(default_factory=list)


@dataclass(eq=False)
class Resource:
    template: Template
    logical_id: str
    type: str
    properties: dict[str, Any]
    depends_on: list[str]
    nested: Template | None = None

    @cached_property
    def _waits_for(self) -> "set[Resource]":
        names = {*self.depends_on, *_references(self.properties)}
        return {self.template.resources[name] for name in names & self.template.resources.keys()}

    def comes_after(self, other: "Resource") -> bool:
        """Whether CloudFormation creates this after `other`, and so deletes it before."""
        pending: list[Resource] = []
        inner: Resource | None = self
        while inner:
            pending += inner._waits_for
            pending += [resource for stack in inner.template.after for resource in stack.resources.values()]
            inner = inner.template.parent
        seen = set(pending)
        while pending and other not in seen:
            resource = pending.pop()
            earlier = resource._waits_for.union(resource.nested.resources.values() if resource.nested else ())
            pending += earlier - seen
            seen |= earlier
        return other in seen


def _references(value: Any) -> Iterator[str]:
    match value:
        case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), _]}:
            yield name
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _references(item)


class Assembly:
    def __init__(self, folder: Path) -> None:
        self.resources: list[Resource] = []
        self._stacks: dict[str, Template] = {}
        self._exports: dict[str, tuple[Template, Any]] = {}

        artifacts = _read(folder / "manifest.json")["artifacts"]
        # A nested stack's template is an asset, whose hash is in the URL that its parent deploys.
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
            template.after = [templates[stack] for stack in earlier[1:]]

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
        """The resource that a value refers to, in whichever stack; failing that, the value as text."""
        match value:
            case {"Ref": name} if name in template.resources:
                return template.resources[name]
            case {"Ref": name} if template.parent and name in template.parent.properties.get(
                "Parameters", {}
            ):
                return self.source(template.parent.template, template.parent.properties["Parameters"][name])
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
