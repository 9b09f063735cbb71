"""Guards: stack parameters that make CloudFormation refuse a deployment before it changes any resource.

`cdk deploy` reuses the value that each parameter had in the previous deployment. A guard's parameter has the
setting's current value as its default, and a pattern that allows only compatible values. After a harmful
change to the setting, the reused value no longer matches the pattern, and CloudFormation rejects the change
set. To confirm the change, the user passes the new value with `--parameters`.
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
# A deployment that omits the settings file changes many values at once, but CloudFormation reports only one
# failed parameter. So every guard's message mentions the file.
HINT = "If you did not mean that, check your `-c settings=<file>`."
DIGEST_DESCRIPTION = "Changes when a guarded setting does"


@dataclass(frozen=True)
class Guard:
    """One guarded setting, from which `Guards` makes a stack parameter."""

    key: str
    """The setting, such as `etcd.namespace`."""
    value: str
    """The setting's current value, which becomes the parameter's default."""
    pattern: str
    """The regular expression that the value from the previous deployment must match."""
    problem: str
    """The error message for a previous value that does not match `pattern`."""

    @property
    def name(self) -> str:
        """Returns the parameter's name, such as `EtcdNamespace` for the key `etcd.namespace`."""
        return re.sub(r"[._]", "", self.key.title())


def as_value(parts: Iterable[object]) -> str:
    """Joins `parts` with commas into a parameter value that needs no quotes in a shell."""
    return ",".join(quote(str(part)) for part in parts) or NONE


def fixed(key: str, *parts: object, harm: str) -> list[Guard]:
    """Returns a list with one guard, which refuses any change to the value that `parts` make up.

    The list is empty if a part is a CDK token, because a token has no value at synth. `harm` tells the user
    what the change would break.
    """
    if any(Token.is_unresolved(str(part)) for part in parts):
        return []
    value = as_value(parts)
    return [Guard(key, value, re.escape(value), f"{key} would change to {value}. {harm} {HINT}")]


def only_growing(key: str, items: Collection[str], *, harm: str) -> list[Guard]:
    """Returns a list with one guard, which allows additions to `items` but refuses removals.

    The parameter keeps its value from the first deployment, or from the last use of `--parameters`. An item
    that was added since then is not protected.
    """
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
    """Adds a stack parameter for each guard.

    Pass `shared` if every stack of the app has the same guards. The parameters then have the same name in
    every stack, so that one `--parameters` option confirms a change in all of them.
    """

    def __init__(self, scope: Construct, guards: Iterable[Guard], *, shared: bool = False) -> None:
        super().__init__(scope, "Guards")
        self._guards = list(guards)
        stack = Stack.of(self)
        if stack.nested:
            # Guards cannot work here: a nested stack's parameters take their defaults in every deployment.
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
        # CloudFormation skips a deployment that changes no resource and no output, and then does not store
        # the new parameter values. This output prevents that, because its digest changes with any guarded
        # value. The output also refers to every parameter, because template linters report unused parameters.
        values = " ".join(f"{guard.key}={guard.value}" for guard in self._guards)
        digest = hashlib.sha256(values.encode()).hexdigest()[:8]
        CfnOutput(self, "Digest", value=Fn.select(0, [digest, *references]), description=DIGEST_DESCRIPTION)

    @staticmethod
    def take_from(scope: Construct) -> list[Guard]:
        """Removes the guards from `scope` and returns them, for a caller that adds them elsewhere."""
        construct = scope.node.find_child("Guards")
        assert isinstance(construct, Guards)
        scope.node.try_remove_child("Guards")
        return construct._guards
