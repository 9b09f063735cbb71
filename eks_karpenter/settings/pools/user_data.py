"""Why a pool's `userData` would keep its nodes from launching or from joining."""

import json
import tomllib
from collections.abc import Iterator

import yaml

from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.keys import PoolKeys
from eks_karpenter.settings.pools.specs import Spec

MAX_BYTES = 16384
BOOTSTRAP_BYTES = 3000
"""The most that Karpenter adds to any pool's user data. Half of it is the cluster's certificate."""


def problems(pool: PoolKeys, template: Spec) -> Iterator[str]:
    """`template` is that of the pool's NodePool."""
    text = str(pool.class_spec.get("userData") or "")
    if (excess := len(text.encode()) - _room(pool, template)) > 0:
        yield (
            f"shorten class_spec.userData by {excess} bytes: EC2 takes {MAX_BYTES} bytes, which "
            "must also hold the cluster's certificate, and the pool's labels, taints and kubelet settings"
        )
    elif specs.ami_family(pool) == "bottlerocket":
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            yield f"write class_spec.userData as TOML settings, since Bottlerocket runs no script: {error}"
    elif specs.ami_family(pool) == "al2023" and _is_mistaken_for_node_config(text):
        yield (
            "make class_spec.userData a MIME multi-part document: Karpenter takes any other text that "
            "reads as YAML's `key: value`, such as a #cloud-config, for a NodeConfig"
        )


def _room(pool: PoolKeys, template: Spec) -> int:
    if pool.class_spec.get("amiFamily") == "Custom":  # Karpenter adds nothing to a Custom image's user data.
        return MAX_BYTES
    node = template["spec"]
    copied = [
        at(template, "metadata", "labels"),
        node.get("taints"),
        node.get("startupTaints"),
        pool.class_spec.get("kubelet"),
    ]
    return MAX_BYTES - BOOTSTRAP_BYTES - len(json.dumps(copied, indent=2))


def _is_mistaken_for_node_config(text: str) -> bool:
    if text.strip().startswith(("MIME-Version:", "Content-Type:")):
        return False
    try:
        first = next(yaml.load_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError):
        return False
    return isinstance(first, dict) and first.get("kind") != "NodeConfig"
