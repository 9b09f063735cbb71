"""Stack parameters that make CloudFormation refuse a deployment before it changes any resource.

`cdk deploy` keeps the value that a parameter was last deployed with. A guard's parameter has today's value as
its default and allows no other, so the change set fails once that value has changed. To go ahead on purpose,
the user gives the new value with `--parameters`.
"""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from urllib.parse import quote

from aws_cdk import CfnOutput, CfnParameter, Fn, Stack, Token
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

NONE = "none"
MOVES_VPC = "Nothing can move between VPCs: new members could not reach the old ones, nor clients the new."
# A forgotten settings file changes many values at once, and CloudFormation reports only one of them.
HINT = "If you did not mean that, check your `-c settings=<file>`."
DIGEST = "Changes when a guarded setting does"


@dataclass(frozen=True)
class Guard:
    key: str
    """The setting, such as `etcd.namespace`."""
    value: str
    pattern: str
    """What the value of the last deployment must match."""
    problem: str
    """What the user is told if it does not."""

    @property
    def name(self) -> str:
        return re.sub(r"[._]", "", self.key.title())


def as_value(parts: Iterable[object]) -> str:
    """Comma-separated text that needs no quotes in a shell."""
    return ",".join(quote(str(part)) for part in parts) or NONE


def fixed(key: str, *parts: object, harm: str) -> list[Guard]:
    """Refuses any other value. A reference to another resource has no value at synth, and gets no guard."""
    if any(Token.is_unresolved(str(part)) for part in parts):
        return []
    value = as_value(parts)
    return [Guard(key, value, re.escape(value), f"{key} would change to {value}. {harm} {HINT}")]


def only_growing(key: str, items: Collection[str], *, harm: str) -> list[Guard]:
    """Refuses a list that lacks one of the items which the parameter was last given."""
    value = as_value(sorted(items))
    item = "|".join(map(re.escape, [NONE, *sorted(items)]))
    problem = f"{key} would lose a name, and keep only these: {value}. {harm} {HINT}"
    return [Guard(key, value, f"({item})(,({item}))*", problem)]


def network_guards(vpc: ec2.IVpc, subnets: Iterable[ec2.ISubnet]) -> list[Guard]:
    return [
        *fixed("network.vpc_id", vpc.vpc_id, harm=MOVES_VPC),
        *fixed(
            "network.subnet_ids",
            *sorted(subnet.subnet_id for subnet in subnets),
            harm="etcd's members could move out of their clients' reach, and EKS cannot move at all.",
        ),
    ]


class Guards(Construct):
    """A parameter for each guard.

    With `shared`, every stack of the app has these guards, under names that one `--parameters` reaches.
    """

    def __init__(self, scope: Construct, guards: Iterable[Guard], *, shared: bool = False) -> None:
        super().__init__(scope, "Guards")
        self._guards = list(guards)
        stack = Stack.of(self)
        if stack.nested:  # Its parameters take their defaults in every deployment.
            return
        references = []
        for guard in self._guards:
            parameter = CfnParameter(self, guard.name, default=guard.value, allowed_pattern=guard.pattern)
            if shared:
                parameter.override_logical_id(guard.name)
            name = guard.name if shared else f"{stack.stack_name}:{stack.resolve(parameter.logical_id)}"
            parameter.constraint_description = (
                f"{guard.problem} This stack was not changed. `cdk diff` shows what it was deployed with. "
                f"To go ahead on purpose, add: --parameters {name}={guard.value}"
            )
            references.append(parameter.value_as_string)
        # CloudFormation skips a deployment that changes no resource and no output, and would not store its
        # parameters. The output also mentions each parameter, because linters report unused ones.
        values = " ".join(f"{guard.key}={guard.value}" for guard in self._guards)
        digest = hashlib.sha256(values.encode()).hexdigest()[:8]
        CfnOutput(self, "Digest", value=Fn.select(0, [digest, *references]), description=DIGEST)

    @staticmethod
    def take_from(scope: Construct) -> list[Guard]:
        """Removes the guards of `scope`, for a caller that puts them elsewhere."""
        found = scope.node.find_child("Guards")
        assert isinstance(found, Guards)
        scope.node.try_remove_child("Guards")
        return found._guards
