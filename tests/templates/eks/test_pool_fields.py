"""Compares the fields that synth accepts in `pool_spec` and `class_spec` with Karpenter's CRDs."""

import json
import re

import pytest
import yaml

from eks_karpenter.settings.pools import fields
from tests.templates.eks.reading import karpenter_crds

SPECS = pytest.mark.parametrize(
    ("name", "shape"),
    [("karpenter.sh_nodepools", fields.POOL), ("karpenter.k8s.aws_ec2nodeclasses", fields.NODE_CLASS)],
    ids=["pool", "class"],
)
NUMBERS = [*map(str, range(70)), "1.5", "1.555", "-1", "100", "101", "9999", "58999", "59001", "64001"]
UNITS = ["", "%", "s", "m", "h", "d", "ms", "h30m", "m30s", "G", "Gi", "GB", "T", "Ti", "K", "k", "e3"]
TEXTS = [
    *(number + unit for number in NUMBERS for unit in UNITS),
    *(f"{prefix}-{rest}" for prefix in ("ami", "cr", "pg", "sg", "subnet") for rest in ("0a", "", "A")),
    *("", "Never", "a b", "a-", "a" * 64, "example.com/a", "A/b", "1" * 12),
    *("@daily", "@often", "0 8 * * mon-fri", "0 8 * *"),
]


def crd_spec(name):
    crd = yaml.load((karpenter_crds() / f"{name}.yaml").read_text(), yaml.CSafeLoader)
    (version,) = crd["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]


def rules(schema):
    return " ".join(item["rule"] for item in schema.get("x-kubernetes-validations", []))


def leaves(shape, schema, path=""):
    """Walks synth's `shape` and the CRD's `schema` together, and yields each leaf's path, shape and schema.

    Asserts at each level that both have the same field names. In a shape, `!` marks a required field.
    """
    if "items" in schema:
        yield from leaves(shape[0], schema["items"], f"{path}[]")
        return
    if "properties" in schema:
        required = {
            name for name in schema.get("required", ()) if "default" not in schema["properties"][name]
        }
        inner = {
            f"{name}!" if name in required else name: item for name, item in schema["properties"].items()
        }
    elif "additionalProperties" in schema:
        # For the kubelet's mappings, the CRD lists the allowed keys in a validation rule. Other mappings take
        # any key.
        names = re.findall(r"'(\w[-.\w]+)'", rules(schema)) if path.startswith(".kubelet") else ["*"]
        inner = dict.fromkeys(names, schema["additionalProperties"])
    else:
        yield path, shape, schema
        return
    assert shape.keys() == inner.keys(), path
    for name in inner:
        yield from leaves(shape[name], inner[name], f"{path}.{name}")


def plain_shape(schema):
    """Returns the shape that corresponds to a leaf of the CRD's schema, ignoring any pattern."""
    if "enum" in schema:
        return tuple(schema["enum"])
    if "maximum" in schema:
        return range(schema["minimum"], schema["maximum"] + 1)
    if schema.get("x-kubernetes-int-or-string"):
        return int | str
    return {"string": str, "integer": int, "boolean": bool}[schema["type"]]


@SPECS
def test_the_names_types_choices_and_ranges_are_those_of_the_crd(name, shape):
    for path, ours, schema in leaves(shape, crd_spec(name)):
        assert (str if isinstance(ours, fields.Form) else ours) == plain_shape(schema), path


@SPECS
def test_synth_accepts_no_text_that_a_pattern_of_the_crd_refuses(name, shape):
    for path, ours, schema in leaves(shape, crd_spec(name)):
        # Skip nodeClassRef, because synth refuses any pool_spec that sets it.
        if "pattern" in schema and "nodeClassRef" not in path:
            accepted = [text for text in TEXTS if not any(fields.problems(ours, text))]
            assert accepted, path
            assert [text for text in accepted if not re.search(schema["pattern"], text)] == [], path
            assert max(map(len, accepted)) <= schema.get("maxLength", 1000), path


def test_the_labels_in_karpenters_domains_are_those_of_the_crd():
    node = crd_spec("karpenter.sh_nodepools")["properties"]["template"]["properties"]["spec"]
    key = node["properties"]["requirements"]["items"]["properties"]["key"]
    allowed = {name for names in re.findall(r"self in (\[.*?\])", rules(key)) for name in json.loads(names)}
    assert allowed - {"karpenter.sh/nodepool"} == set(fields.LABELS)
