"""Whether the subnets of an existing VPC have a way out to AWS's APIs, and to the registries of charts."""

from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.network.existing_vpc import (
    EVERYWHERE,
    ExistingVpc,
    Subnet,
    is_to_internet_gateway,
    named,
)
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.asking import NotMade

# Some networks override the default route with one for each half of all addresses.
FIRST_HALF = "0.0.0.0/1"


def check_routes(deployment: Deployment) -> Results:
    """Follows each route as far as the VPC's edge, or an appliance such as a firewall."""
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
        """The subnets share one route table."""
        table = self._vpc.route_table(subnets[0]["SubnetId"])
        if not _default_route(table) and self._may_need_no_default_route(table):
            yield Caution(
                f"The route table {table['RouteTableId']} of {named(subnets)} has no default route.",
                "Make sure that its other routes or the VPC's endpoints lead to all that "
                '"Routes" in docs/network.md lists.',
            )
        elif fault := self._dead_end(table):
            yield Problem(
                f"Nothing in {named(subnets)} can reach AWS's APIs: {fault}.",
                f"Make {EVERYWHERE} lead to a working NAT gateway or another way out, or "
                "choose other subnets in network.subnet_ids. `aws ec2 describe-route-tables --region "
                f"{self._deployment.account.region} --filters Name=vpc-id,Values={self._vpc.id}` shows the "
                "routes.",
            )

    def _dead_end(self, table: dict[str, Any], passed: tuple[dict[str, Any], ...] = ()) -> str | None:
        """Why traffic ends at this table or beyond it. `passed` holds the NAT gateways on its way here."""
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
        if gateway.get("AvailabilityMode") == "regional":  # It is in no subnet, and AWS makes its route out.
            return None
        return self._dead_end(self._vpc.route_table(gateway["SubnetId"]), (*passed, gateway))

    def _may_need_no_default_route(self, table: dict[str, Any]) -> bool:
        """A prefix list can hold any range, and etcd alone needs only endpoints, in this VPC or another."""
        # A route to a prefix list through vpce-… is that of a gateway endpoint, such as S3's.
        elsewhere = [
            route
            for route in table["Routes"]
            if not route.get("GatewayId", "").startswith(("local", "vpce-"))
        ]
        if self._deployment.settings.eks.enabled:
            return any("DestinationPrefixListId" in route for route in elsewhere)
        return bool(elsewhere) or any(
            endpoint.get("ServiceName", "").endswith(".ecr.dkr")
            for endpoint in self._vpc.listed("describe_vpc_endpoints", "VpcEndpoints")
        )

    @cached_property
    def _nat_gateways(self) -> dict[str, dict[str, Any]]:
        gateways = self._vpc.listed("describe_nat_gateways", "NatGateways", filters="Filter")
        return {gateway["NatGatewayId"]: gateway for gateway in gateways}


def _default_route(table: dict[str, Any]) -> dict[str, Any] | None:
    for destination in (FIRST_HALF, EVERYWHERE):
        if routes := [route for route in table["Routes"] if route.get("DestinationCidrBlock") == destination]:
            # A route that a gateway propagates gives way to a static one.
            return dict(min(routes, key=lambda route: route.get("Origin") == "EnableVgwRoutePropagation"))
    return None
