"""Reads the VPC of `network.vpc_id` from EC2, and works out which of its subnets the platform uses."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.deploying.not_made import NotMade

Subnet = dict[str, Any]
EVERYWHERE = "0.0.0.0/0"


def subnet_list(subnets: Iterable[Subnet]) -> str:
    return ", ".join(f"{subnet['SubnetId']} ({subnet['AvailabilityZone']})" for subnet in subnets)


class ExistingVpc:
    """The VPC that `network.vpc_id` names.

    If the VPC does not exist, `exists` is False and reading its details raises NotMade. That way only
    `check_vpc` reports the missing VPC as a problem.
    """

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._network = deployment.settings.network
        self.id = str(self._network.vpc_id)
        by_id = [{"Name": "vpc-id", "Values": [self.id]}]
        self._matches = list(deployment.account.list_all("ec2", "describe_vpcs", "Vpcs", Filters=by_id))
        self.exists = bool(self._matches)

    @property
    def description(self) -> dict[str, Any]:
        if not self.exists:
            raise NotMade(f"It needs the VPC {self.id}, which was not found.")
        return dict(self._matches[0])

    def list_all(self, operation: str, key: str, filters: str = "Filters") -> list[dict[str, Any]]:
        """Returns this VPC's items from a paginated EC2 call. `filters` names the call's filter argument."""
        of_this_vpc = [{"Name": "vpc-id", "Values": [self.description["VpcId"]]}]
        return list(self._deployment.account.list_all("ec2", operation, key, **{filters: of_this_vpc}))

    @cached_property
    def subnets(self) -> dict[str, Subnet]:
        """Returns all of the VPC's subnets by id, sorted by zone."""
        subnets = self.list_all("describe_subnets", "Subnets")
        subnets.sort(key=lambda subnet: (subnet["AvailabilityZone"], subnet["SubnetId"]))
        return {subnet["SubnetId"]: subnet for subnet in subnets}

    def route_table(self, subnet_id: str) -> dict[str, Any]:
        """Returns the route table that is associated with the subnet, or else the VPC's main table."""
        for key, value in (("SubnetId", subnet_id), ("Main", True)):
            for table in self._route_tables:
                for association in table.get("Associations", []):
                    state = association.get("AssociationState", {}).get("State", "associated")
                    if association.get(key) == value and state == "associated":
                        return table
        raise NotMade(f"EC2 shows this account no route table for {subnet_id}.")

    @cached_property
    def workload_ids(self) -> list[str]:
        """Returns the ids of the subnets in which the platform's tasks, pods and nodes run.

        Without `network.subnet_ids`, the ids come from the templates, because CDK deploys to the subnets in
        its cached lookup, which may differ from the VPC's private subnets today.
        """
        return (
            list(self._network.subnet_ids)
            or self._in_template("etcd", "AWS::ECS::Service", "NetworkConfiguration", "AwsvpcConfiguration")
            or self._in_template("eks", "AWS::EKS::FargateProfile")
            or [id for id, subnet in self.subnets.items() if self._is_private(subnet)]
        )

    @property
    def workload_subnets(self) -> list[Subnet]:
        if not (subnets := self._with_ids(self.workload_ids)):
            raise NotMade(f"It needs the platform's subnets, and none were found in {self.id}.")
        return subnets

    @property
    def control_plane_subnets(self) -> list[Subnet]:
        return self._with_ids(self._network.control_plane_subnet_ids or self.workload_ids)

    def one_per_zone(self, part: str, kind: str) -> list[Subnet]:
        """Returns the subnets of a resource that uses one subnet in each zone.

        The resource has the type `kind` and is in the stack `<name>-<part>`. If the template names no subnets
        for it, returns each zone's workload subnet with the most free addresses.
        """
        by_room = sorted(self.workload_subnets, key=lambda subnet: subnet["AvailableIpAddressCount"])
        emptiest = {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in by_room}
        return self._with_ids(self._in_template(part, kind) or emptiest.values())

    @cached_property
    def _route_tables(self) -> list[dict[str, Any]]:
        return self.list_all("describe_route_tables", "RouteTables")

    def _with_ids(self, ids: Iterable[str]) -> list[Subnet]:
        wanted = set(ids)
        return [subnet for id, subnet in self.subnets.items() if id in wanted]

    def _in_template(self, part: str, kind: str, *path: str) -> list[str]:
        """Returns the `Subnets` under `path` in the stack's first `kind` resource, or an empty list."""
        try:
            stack = self._deployment.stack(part)
        except NotMade:
            return []
        properties: dict[str, Any] = next(iter(stack.template.resources(kind).values()), {}) if stack else {}
        for key in path:
            properties = properties.get(key, {})
        # Skip dummy ids such as p-12345, which a template holds until the CDK CLI has looked the VPC up.
        return [id for id in properties.get("Subnets", []) if str(id).startswith("subnet-")]

    def _is_private(self, subnet: Subnet) -> bool:
        """Returns whether the CDK CLI's VPC lookup would classify the subnet as private."""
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
