"""Reads and checks the files that `eks.manifests` lists."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.manifest_yaml import documents
from eks_karpenter.settings.nested import mapping
from etcd_agent.common.values import DNS_LABEL

Object = dict[str, Any]
RESOURCE_TYPE = "Custom::EksManifests"

# These fields are dropped. `kubectl get -o yaml` prints them, but the API server refuses stale values.
_SERVER_FIELDS = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def read_manifests(files: list[str]) -> list[Object]:
    """Returns the files' objects, with placeholders unfilled. Raises ValueError, naming the file."""
    objects = []
    sources: dict[tuple[str, ...], str] = {}
    for file in files:
        try:
            file_objects = _read(Path(file))
        except OSError as error:
            raise ValueError(
                f"cannot read {Path(file).absolute()}: {error.strerror}. "
                "List each file by its name: a folder, a pattern or a URL does not work"
            ) from None
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        for item in file_objects:
            if (key := identity(item)) in sources:
                raise ValueError(f"{file}: {_title(item)} is already in {sources[key]}: keep one")
            sources[key] = file
        objects += file_objects
    placeholders.check_size(objects)
    return objects


def check_manifests(files: list[str]) -> list[str]:
    read_manifests(files)
    return files


def _read(path: Path) -> list[Object]:
    with path.open("rb") as file:
        parsed = documents(file)
    # YAML aliases can expand a small file into a huge one, so measure piece by piece and stop at the limit.
    sizes = accumulate(map(len, json.JSONEncoder(separators=(",", ":")).iterencode(parsed)))
    if any(size > placeholders.MAX_BYTES for size in sizes):
        raise ValueError(f"its objects take over {placeholders.MAX_BYTES} bytes: install them as a chart")
    objects = [_checked(number, item) for number, item in enumerate(_flatten_lists(parsed), 1)]
    if not objects:
        raise ValueError("it holds no objects. To delete those that it held, take it out of the list")
    return objects


def _flatten_lists(items: list[Any]) -> Iterator[Any]:
    """Yields the objects, replacing each `kind: List` and the like by its items."""
    for item in items:
        match item:
            case {"kind": str(kind), "items": list(inner)} if kind.endswith("List"):
                yield from _flatten_lists(inner)
            case _:
                yield item


def _checked(number: int, item: Any) -> Object:
    """Validates the file's `number`th object, and returns it without the fields that the server sets."""
    match item:
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
            try:
                _check_identity(item)
                _check_text(item)
                placeholders.check_without_role(item)
            except ValueError as error:
                raise ValueError(f"{_title(item)}: {error}") from None
            metadata = {key: value for key, value in item["metadata"].items() if key not in _SERVER_FIELDS}
            (metadata.get("annotations") or {}).pop(_LAST_APPLIED, None)
            return {**item, "metadata": metadata}
    raise ValueError(f"object {number} needs apiVersion, kind and metadata.name, each as text")


def _check_identity(item: Object) -> None:
    """Raises ValueError if the object's apiVersion, kind, name or namespace is malformed.

    kubectl cannot even look such an object up, so the rollback of the failed deployment would fail too.
    """
    if not re.fullmatch(r"([-.a-z0-9]+/)?[a-z0-9]+", item["apiVersion"]):
        raise ValueError("apiVersion must be like v1 or apps/v1")
    if not re.fullmatch(r"[A-Za-z][-A-Za-z0-9]*", item["kind"]):
        raise ValueError("kind must be one word, such as ResourceQuota")
    if not re.fullmatch(r"(?!\.\.?$)[^/%]+", item["metadata"]["name"]):
        raise ValueError("metadata.name must be a name, with no / or %")
    namespace = item["metadata"].get("namespace")
    if namespace in (None, ""):
        return
    if not (isinstance(namespace, str) and re.fullmatch(DNS_LABEL, placeholders.filled_with("a", namespace))):
        raise ValueError("metadata.namespace must be text of lower-case letters, digits and inner dashes")


def _check_text(item: Object) -> None:
    """Raises ValueError if a label, an annotation or a ConfigMap's value is not text."""
    fields = {f"metadata.{name}": item["metadata"].get(name) for name in ("labels", "annotations")}
    if (item["apiVersion"], item["kind"]) == ("v1", "ConfigMap"):
        fields["data"] = item.get("data")
    for field, values in fields.items():
        if not isinstance(values or {}, dict):
            raise ValueError(f"{field} must be `key: value` lines")
        for key, value in (values or {}).items():
            if not isinstance(value, str):
                raise ValueError(f"{key} in {field} must be text: put its value in quotes")


def identity(item: Object) -> tuple[str, ...]:
    """Returns the API group, kind, namespace and name, which identify an object in any API version."""
    group = str(item["apiVersion"]).rpartition("/")[0]
    metadata = mapping(item, "metadata")
    return (
        group,
        str(item["kind"]),
        str(metadata.get("namespace") or "default"),
        str(metadata.get("name", "")),
    )


def _title(item: Object) -> str:
    return f"{item['kind']} {item['metadata']['name']}"
