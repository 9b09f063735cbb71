"""The VPC of `network.vpc_id` as EC2 describes it now, and the subnets that the platform uses in it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.deploying.asking import NotMade

Subnet = dict[str, Any]
EVERYWHERE = "0.0.0.0/0"


def named(subnets: Iterable[Subnet]) -> str:
    return ", ".join(f"{subnet['SubnetId']} ({subnet['AvailabilityZone']})" for subnet in subnets)


class ExistingVpc:
    """If the VPC does not exist, reading about it raises NotMade, so that only `check_vpc` reports it."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._network = deployment, deployment.settings.network
        self.id = str(self._network.vpc_id)
        by_id = [{"Name": "vpc-id", "Values": [self.id]}]
        self._found = list(deployment.account.listed("ec2", "describe_vpcs", "Vpcs", Filters=by_id))
        self.exists = bool(self._found)

    @property
    def description(self) -> dict[str, Any]:
        if not self.exists:
            raise NotMade(f"It needs the VPC {self.id}, which was not found.")
        return dict(self._found[0])

    def listed(self, operation: str, key: str, filters: str = "Filters") -> list[dict[str, Any]]:
        """The VPC's resources of one kind."""
        of_this_vpc = [{"Name": "vpc-id", "Values": [self.description["VpcId"]]}]
        return list(self._deployment.account.listed("ec2", operation, key, **{filters: of_this_vpc}))

    @cached_property
    def subnets(self) -> dict[str, Subnet]:
        """By id, in the order of their zones."""
        subnets = self.listed("describe_subnets", "Subnets")
        subnets.sort(key=lambda subnet: (subnet["AvailabilityZone"], subnet["SubnetId"]))
        return {subnet["SubnetId"]: subnet for subnet in subnets}

    def route_table(self, subnet_id: str) -> dict[str, Any]:
        """The subnet's own route table, or else the VPC's main one."""
        for key, value in (("SubnetId", subnet_id), ("Main", True)):
            for table in self._route_tables:
                for association in table.get("Associations", []):
                    state = association.get("AssociationState", {}).get("State", "associated")
                    if association.get(key) == value and state == "associated":
                        return table
        raise NotMade(f"EC2 shows this account no route table for {subnet_id}.")

    @cached_property
    def workload_ids(self) -> list[str]:
        """Without `network.subnet_ids` the templates decide, because they follow the saved lookup."""
        return (
            list(self._network.subnet_ids)
            or self._in_template("etcd", "AWS::ECS::Service", "NetworkConfiguration", "AwsvpcConfiguration")
            or self._in_template("eks", "AWS::EKS::FargateProfile")
            or [id for id, subnet in self.subnets.items() if self._is_private(subnet)]
        )

    @property
    def workload_subnets(self) -> list[Subnet]:
        if not (subnets := self._those(self.workload_ids)):
            raise NotMade(f"It needs the platform's subnets, and none were found in {self.id}.")
        return subnets

    @property
    def control_plane_subnets(self) -> list[Subnet]:
        return self._those(self._network.control_plane_subnet_ids or self.workload_ids)

    def one_per_zone(self, part: str, kind: str) -> list[Subnet]:
        """The subnets of a resource that takes one in each zone. Without a template, each zone's emptiest."""
        by_room = sorted(self.workload_subnets, key=lambda subnet: subnet["AvailableIpAddressCount"])
        emptiest = {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in by_room}
        return self._those(self._in_template(part, kind) or emptiest.values())

    @cached_property
    def _route_tables(self) -> list[dict[str, Any]]:
        return self.listed("describe_route_tables", "RouteTables")

    def _those(self, ids: Iterable[str]) -> list[Subnet]:
        wanted = set(ids)
        return [subnet for id, subnet in self.subnets.items() if id in wanted]

    def _in_template(self, part: str, kind: str, *path: str) -> list[str]:
        try:
            stack = self._deployment.stack(part)
        except NotMade:
            return []
        properties: dict[str, Any] = next(iter(stack.template.resources(kind).values()), {}) if stack else {}
        for key in path:
            properties = properties.get(key, {})
        # Until the CDK CLI has looked the VPC up, a template holds dummies such as p-12345.
        return [id for id in properties.get("Subnets", []) if str(id).startswith("subnet-")]

    def _is_private(self, subnet: Subnet) -> bool:
        """Decides as the CDK CLI's lookup does."""
        tags = {tag["Key"]: tag["Value"] for tag in subnet.get("Tags", [])}
        if kind := tags.get("aws-cdk:subnet-type"):
            return bool(kind == "Private")
        routes = self.route_table(subnet["SubnetId"])["Routes"]
        if subnet.get("MapPublicIpOnLaunch") or any(map(is_to_internet_gateway, routes)):
            return False
        return any(
            route.get("DestinationCidrBlock") == EVERYWHERE
            and ("NatGatewayId" in route or "TransitGatewayId" in route)
            for route in routes
        )


def is_to_internet_gateway(route: dict[str, Any]) -> bool:
    return str(route.get("GatewayId")).startswith("igw-")
