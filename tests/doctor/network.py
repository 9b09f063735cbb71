"""Fake EC2 responses for a region's zones and a working VPC, which each test breaks in its own way."""

from platform_app.cli.commands.doctor.assembly import Stack, Template
from tests.doctor.aws import ACCOUNT
from tests.doctor.checking import new_account
from tests.support.vpc import VPC_ID, subnet_ids

PRIVATE, PUBLIC, INTRA = 1, 2, 3
A, B, C = subnet_ids(PRIVATE)
# Zone ids by the last letter of the zone's name. use1-az3, which EKS and Fargate on arm64 refuse, is
# us-east-1d here, unlike in most accounts, so a check must go by the id and not by the name.
ZONE_IDS = dict(zip("abcdef", (f"use1-az{number}" for number in (1, 2, 4, 3, 5, 6)), strict=True))
LOCAL = {"DestinationCidrBlock": "10.9.0.0/16", "GatewayId": "local", "State": "active"}
FILTERS = {
    "vpc-id": "VpcId",
    "subnet-id": "SubnetId",
    "default-for-az": "DefaultForAz",
    "dhcp-options-id": "DhcpOptionsId",
    "instance-type": "InstanceType",
}
WITHOUT_EKS = {"eks": {"enabled": False}, "contiv": {"enabled": False}}


def in_vpc(settings=None, **network):
    network = {"vpc_id": VPC_ID, "subnet_ids": [A, B, C]} | network
    return {"network": network} | (settings or {})


def route(destination="0.0.0.0/0", state="active", **target):
    return {"DestinationCidrBlock": destination, "State": state, **target}


def stack_with(part, kind, **properties):
    resources = {"Resource": {"Type": kind, "Properties": properties}}
    return Stack(f"platform-{part}", None, None, Template(Resources=resources))


class Network:
    """A working VPC: private subnets in three zones, behind one NAT gateway in a public subnet."""

    def __init__(self, aws=None, zone_ids=ZONE_IDS):
        self.aws = aws = aws or new_account("us-east-1")
        self.zones = {
            letter: {
                "ZoneName": aws.region + letter,
                "ZoneId": id,
                "ZoneType": "availability-zone",
                "State": "available",
            }
            for letter, id in reversed(zone_ids.items())
        }
        self.offerings = {
            letter: {"InstanceType": "t3.medium", "Location": aws.region + letter} for letter in zone_ids
        }
        self.vpc = {
            "VpcId": VPC_ID,
            "OwnerId": ACCOUNT,
            "CidrBlock": "10.9.0.0/16",
            "DhcpOptionsId": "dopt-1",
        }
        self.attributes = {"EnableDnsSupport": True, "EnableDnsHostnames": True}
        self.options = {"domain-name": ["ec2.internal"], "domain-name-servers": ["AmazonProvidedDNS"]}
        self.subnets, self.endpoints = {}, {}
        self.add_subnets(PRIVATE, list(zone_ids)[:3])
        (public,) = self.add_subnets(PUBLIC, "a")
        self.nat = {"NatGatewayId": "nat-1", "VpcId": VPC_ID, "SubnetId": public, "State": "available"}
        self.tables = {}
        self.set_routes("main", route(NatGatewayId="nat-1"), association={"Main": True})
        self.set_routes(public, route(GatewayId="igw-1"))
        self._answer()

    def add_subnets(self, tier, letters, **fields):
        ids = subnet_ids(tier, letters)
        for letter, id in zip(letters, ids, strict=True):
            self.subnets[id] = {
                "SubnetId": id,
                "VpcId": VPC_ID,
                "AvailabilityZone": self.zones[letter]["ZoneName"],
                "AvailabilityZoneId": self.zones[letter]["ZoneId"],
                "AvailableIpAddressCount": 251,
                "DefaultForAz": False,
            } | fields
        return ids

    def set_routes(self, subnet_id, *routes, association=None):
        self.tables[subnet_id] = {
            "RouteTableId": "rtb-" + subnet_id.removeprefix("subnet-"),
            "VpcId": VPC_ID,
            "Associations": [association or {"SubnetId": subnet_id, "Main": False}],
            "Routes": [LOCAL, *routes],
        }

    def leave_free(self, *counts):
        for id, count in zip((A, B, C), counts, strict=True):
            self.subnets[id]["AvailableIpAddressCount"] = count

    def _answer(self):
        def listing(call, key, items):
            def answer(Filters=(), Filter=(), LocationType="availability-zone"):
                assert LocationType == "availability-zone"
                filters = {FILTERS[each["Name"]]: each["Values"] for each in (*Filters, *Filter)}
                return {key: [item for item in items() if _matches(item, filters)]}

            self.aws.answer(f"ec2.describe_{call}", answer)

        listing("availability_zones", "AvailabilityZones", self.zones.values)
        listing("instance_type_offerings", "InstanceTypeOfferings", self.offerings.values)
        listing("vpcs", "Vpcs", lambda: [self.vpc])
        listing("subnets", "Subnets", self.subnets.values)
        listing("route_tables", "RouteTables", self.tables.values)
        listing("nat_gateways", "NatGateways", lambda: [self.nat])
        listing("vpc_endpoints", "VpcEndpoints", self.endpoints.values)
        listing("dhcp_options", "DhcpOptions", lambda: [self._option_set()])
        self.aws.answer("ec2.describe_vpc_attribute", self._attribute)

    def _option_set(self):
        options = [
            {"Key": key, "Values": [{"Value": value} for value in values]}
            for key, values in self.options.items()
        ]
        return {"DhcpOptionsId": "dopt-1", "DhcpConfigurations": options}

    def _attribute(self, VpcId, Attribute):
        key = "E" + Attribute[1:]
        return {"VpcId": VpcId, key: {"Value": self.attributes[key]}}


def _matches(item, filters):
    return all(str(item[key]).lower() in map(str.lower, values) for key, values in filters.items())
