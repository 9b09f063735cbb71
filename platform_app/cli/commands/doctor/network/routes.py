"""Checks that the subnets of an existing VPC have a route to AWS's APIs and to the charts' registries."""

from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.network.existing_vpc import (
    EVERYWHERE,
    ExistingVpc,
    Subnet,
    is_to_internet_gateway,
    subnet_list,
)
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.not_made import NotMade

# Some networks override the default route with two more specific routes, 0.0.0.0/1 and 128.0.0.0/1. The check
# follows only the first of the two.
FIRST_HALF = "0.0.0.0/1"


def check_routes(deployment: Deployment) -> Results:
    """Follows each subnet's default route until it leaves the VPC or reaches a firewall or the like."""
    vpc = ExistingVpc(deployment)
    by_table: dict[str, list[Subnet]] = {}
    for subnet in vpc.workload_subnets:
        by_table.setdefault(vpc.route_table(subnet["SubnetId"])["RouteTableId"], []).append(subnet)
    routes = _Routes(deployment, vpc)
    for subnets in by_table.values():
        yield from attempt(routes.check(subnets))


class _Routes:
    def __init__(self, deployment: Deployment, vpc: ExistingVpc) -> None:
        self._deployment, self._vpc = deployment, vpc

    def check(self, subnets: list[Subnet]) -> Results:
        """Checks the route table that all of these subnets share."""
        table = self._vpc.route_table(subnets[0]["SubnetId"])
        if not _default_route(table) and self._may_need_no_default_route(table):
            yield Caution(
                f"The route table {table['RouteTableId']} of {subnet_list(subnets)} has no default route.",
                "Make sure that its other routes or the VPC's endpoints lead to all that "
                '"Routes" in docs/network.md lists.',
            )
        elif fault := self._dead_end(table):
            yield Problem(
                f"Nothing in {subnet_list(subnets)} can reach AWS's APIs: {fault}.",
                f"Make {EVERYWHERE} lead to a working NAT gateway or another way out, or "
                "choose other subnets in network.subnet_ids. `aws ec2 describe-route-tables --region "
                f"{self._deployment.account.region} --filters Name=vpc-id,Values={self._vpc.id}` shows the "
                "routes.",
            )

    def _dead_end(self, table: dict[str, Any], passed: tuple[dict[str, Any], ...] = ()) -> str | None:
        """Returns why outbound traffic is dropped at this route table or after it, or None if it is not.

        `passed` holds the NAT gateways that the traffic has crossed to reach this table. Traffic to a target
        that cannot be inspected, such as a transit gateway, is assumed to get out.
        """
        where = f"the route table {table['RouteTableId']}"
        if passed:
            where += f" of the NAT gateway {passed[-1]['NatGatewayId']}"
        if not (route := _default_route(table)):
            return f"{where} has no default route"
        if route["State"] != "active":
            return f"the default route in {where} has the state {route['State']}"
        if is_to_internet_gateway(route):
            if passed and passed[-1].get("ConnectivityType") != "private":
                return None
            return f"{where} leads to an internet gateway, which drops what has no public address"
        if not (gateway_id := route.get("NatGatewayId")):
            return None
        if not (gateway := self._nat_gateways.get(gateway_id)):
            raise NotMade(f"EC2 does not show this account the NAT gateway {gateway_id}.")
        if gateway in passed:
            return f"{where} leads back to {gateway_id}, which belongs in a public subnet"
        if gateway["State"] not in ("available", "pending"):
            return f"the NAT gateway {gateway_id} has the state {gateway['State']}"
        if gateway.get("AvailabilityMode") == "regional":
            # A regional NAT gateway has no subnet, and AWS creates its route to the internet.
            return None
        return self._dead_end(self._vpc.route_table(gateway["SubnetId"]), (*passed, gateway))

    def _may_need_no_default_route(self, table: dict[str, Any]) -> bool:
        """Returns whether the subnets might reach all that they need without a default route.

        EKS needs the internet, which a route to a prefix list may cover. Without EKS, etcd needs only VPC
        endpoints, which may be in this VPC or behind a route to another network.
        """
        # Ignore the local route, and the routes to gateway endpoints (vpce-…) such as S3's.
        outbound = [
            route
            for route in table["Routes"]
            if not route.get("GatewayId", "").startswith(("local", "vpce-"))
        ]
        if self._deployment.settings.eks.enabled:
            return any("DestinationPrefixListId" in route for route in outbound)
        return bool(outbound) or any(
            endpoint.get("ServiceName", "").endswith(".ecr.dkr")
            for endpoint in self._vpc.list_all("describe_vpc_endpoints", "VpcEndpoints")
        )

    @cached_property
    def _nat_gateways(self) -> dict[str, dict[str, Any]]:
        gateways = self._vpc.list_all("describe_nat_gateways", "NatGateways", filters="Filter")
        return {gateway["NatGatewayId"]: gateway for gateway in gateways}


def _default_route(table: dict[str, Any]) -> dict[str, Any] | None:
    for destination in (FIRST_HALF, EVERYWHERE):
        if routes := [route for route in table["Routes"] if route.get("DestinationCidrBlock") == destination]:
            # AWS prefers a static route to one that a virtual private gateway propagates.
            return dict(min(routes, key=lambda route: route.get("Origin") == "EnableVgwRoutePropagation"))
    return None
