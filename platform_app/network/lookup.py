"""Reads the result of the CDK CLI's VPC lookup, which the CLI stores in `cdk.context.json`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any, Literal

from aws_cdk import ContextProvider, Stack
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

PROVIDER = "vpc-provider"


@dataclass(frozen=True)
class Subnet:
    id: str
    zone: str
    """The availability zone's name, such as us-east-1a. The lookup does not return zone ids."""
    cidr: IPv4Network | None
    route_table_id: str
    group: str
    type: Literal["Public", "Private", "Isolated"]


def by_zone(subnets: Iterable[Subnet]) -> list[Subnet]:
    return sorted(subnets, key=lambda subnet: (subnet.zone, subnet.id))


class Lookup:
    """The CDK CLI's description of one existing VPC and its subnets."""

    def __init__(self, stack: Stack, vpc_id: str) -> None:
        self._stack, self._vpc_id = stack, vpc_id
        # Vpc.from_lookup sends the same query, so both share one entry in cdk.context.json.
        props = {"filter": {"vpc-id": vpc_id}, "returnAsymmetricSubnets": True}
        self._key = ContextProvider.get_key(stack, provider=PROVIDER, props=props).key
        self._answer = ContextProvider.get_value(stack, provider=PROVIDER, props=props, dummy_value={}).value

    @property
    def pending(self) -> bool:
        """Returns whether the lookup has no result yet. The CDK CLI then does it, and runs the app again."""
        return not self._answer

    @property
    def cidr(self) -> IPv4Network:
        return IPv4Network(self._answer["vpcCidrBlock"])

    @property
    def subnets(self) -> list[Subnet]:
        return [
            Subnet(
                id=subnet["subnetId"],
                zone=subnet["availabilityZone"],
                cidr=IPv4Network(subnet["cidr"]) if "cidr" in subnet else None,
                route_table_id=subnet["routeTableId"],
                group=group["name"],
                type=group["type"],
            )
            for group in self._answer["subnetGroups"]
            for subnet in group["subnets"]
        ]

    def vpc(self) -> ec2.IVpc:
        return ec2.Vpc.from_lookup(self._stack, "Vpc", vpc_id=self._vpc_id)

    def vpc_with_private(self, ids: Collection[str]) -> ec2.IVpc:
        """Returns the VPC with the subnets `ids` as its only private subnets.

        This method gives Vpc.from_lookup an edited lookup result. Vpc.from_vpc_attributes would be simpler,
        but requires the same number of subnets in each zone.
        """
        scope = Construct(self._stack, "Vpc")
        scope.node.set_context(self._key, self._answer | {"subnetGroups": self._groups(ids)})
        # CDK omits the id "Default" from logical ids. Resources that users add to this VPC therefore get the
        # same logical ids as they would on the VPC that `vpc()` returns.
        return ec2.Vpc.from_lookup(scope, "Default", vpc_id=self._vpc_id)

    def _groups(self, ids: Collection[str]) -> list[dict[str, Any]]:
        """Returns the lookup's subnet groups, edited so that `ids` are the only private subnets."""
        groups = self._answer["subnetGroups"]

        def keeping(kept: Collection[str]) -> list[dict[str, Any]]:
            return [
                group | {"subnets": [subnet for subnet in group["subnets"] if subnet["subnetId"] in kept]}
                for group in groups
            ]

        chosen = [subnet for subnet in self.subnets if subnet.id in ids]
        others = {subnet.id for subnet in self.subnets if subnet.type != "Private" and subnet.id not in ids}
        if all(subnet.type == "Private" for subnet in chosen):
            # Keep the lookup's order. A stack that was deployed without `network.subnet_ids` lists the
            # subnets in that order, and setting `network.subnet_ids` must not change its template.
            return keeping({*ids, *others})
        by_id = {subnet["subnetId"]: subnet for group in groups for subnet in group["subnets"]}
        private = [by_id[subnet.id] for subnet in by_zone(chosen)]
        return [{"name": "Chosen", "type": "Private", "subnets": private}, *keeping(others)]
