"""The settings of one node pool."""

from collections.abc import Iterable
from typing import Self

from pydantic import field_validator, model_validator

from eks_karpenter.settings.pools import conflicts, fields, rules, specs
from eks_karpenter.settings.pools.instances import allows_nvidia
from eks_karpenter.settings.pools.keys import PoolKeys, Taint
from eks_karpenter.settings.pools.requirements import ARCHITECTURE, allows
from eks_karpenter.settings.values import Values


def _refuse(problems: Iterable[str]) -> None:
    if message := "; ".join(problems):
        raise ValueError(message)


class NodePool(PoolKeys):
    """A node pool's keys, with the checks on its `pool_spec` and `class_spec`."""

    @property
    def node_architectures(self) -> list[str]:
        """Returns the architectures that the pool's nodes can have, given `architectures` and `pool_spec`."""
        return [name for name in ("amd64", "arm64") if allows(specs.requirements(self), {ARCHITECTURE: name})]

    @property
    def needs_device_plugin(self) -> bool:
        """Returns whether to run NVIDIA's device plugin on the pool. Bottlerocket has the plugin built in."""
        built_in = specs.ami_family(self) == "bottlerocket"
        return self.nvidia_device_plugin and not built_in and allows_nvidia(specs.requirements(self))

    @field_validator("taints")
    @classmethod
    def _distinct(cls, taints: list[Taint]) -> list[Taint]:
        if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
            raise ValueError("two taints have the same key and effect: remove one")
        return taints

    @field_validator("pool_spec")
    @classmethod
    def _usable_pool_spec(cls, spec: Values) -> Values:
        _refuse(fields.problems(fields.POOL, spec))
        _refuse(rules.pool_spec_problems(spec))
        return spec

    @field_validator("class_spec")
    @classmethod
    def _usable_class_spec(cls, spec: Values) -> Values:
        _refuse(fields.problems(fields.NODE_CLASS, spec))
        _refuse(rules.class_spec_problems(spec))
        return spec

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _refuse(conflicts.problems(self))
        return self
