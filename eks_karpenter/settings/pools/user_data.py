"""Finds `userData` that would keep a pool's nodes from launching, or from joining the cluster."""

import json
import tomllib
from collections.abc import Iterator

import yaml

from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.keys import PoolKeys
from eks_karpenter.settings.pools.specs import Spec

MAX_BYTES = 16384
"""EC2's limit on an instance's user data."""
BOOTSTRAP_BYTES = 3000
"""The room kept for what Karpenter adds to every pool's user data. Half is the cluster's certificate."""


def problems(pool: PoolKeys, template: Spec) -> Iterator[str]:
    """Yields the problems with the pool's `userData`. `template` is the NodePool's `spec.template`."""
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
    """Returns the bytes left for `userData` after Karpenter has added its own settings."""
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
    """Returns whether Karpenter would parse `text` as a NodeConfig, although it is other YAML."""
    if text.strip().startswith(("MIME-Version:", "Content-Type:")):
        return False
    try:
        first = next(yaml.load_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError):
        return False
    return isinstance(first, dict) and first.get("kind") != "NodeConfig"
