"""An existing VPC, as the CDK CLI's lookup describes it."""

VPC_ID = "vpc-0a1b2c3d"
EXISTING = {"account": "111122223333", "region": "us-east-1", "network": {"vpc_id": VPC_ID}}
LOOKUP = (
    f"vpc-provider:account=111122223333:filter.vpc-id={VPC_ID}:region=us-east-1:returnAsymmetricSubnets=true"
)


def subnet_ids(tier, zones="abc"):
    return [f"subnet-{tier:07}{zone}" for zone in zones]


def subnets(tier, zones="abc", *, type="Private", group=None, prefix=24, network="10.9"):
    """Returns one subnet for each zone. `tier` is a number below 32 that makes their ids and CIDRs unique."""
    return [
        {
            "subnetId": id,
            "availabilityZone": f"us-east-1{zone}",
            "routeTableId": "rtb-0a1b2c3d",
            "group": (group or type, type),
        }
        | ({"cidr": f"{network}.{tier * 8 + 'abcdef'.index(zone)}.0/{prefix}"} if prefix else {})
        for zone, id in zip(zones, subnet_ids(tier, zones), strict=True)
    ]


def looked_up(listed, cidr="10.9.0.0/16"):
    """Returns the CDK context that a VPC lookup stores if EC2 lists these subnets in this order.

    Like the CDK CLI, this keeps the order of the groups, and sorts each group's subnets only by zone.
    """
    groups = {}
    for subnet in map(dict, listed):
        groups.setdefault(subnet.pop("group"), []).append(subnet)
    answer = [
        {"name": name, "type": type, "subnets": sorted(members, key=lambda each: each["availabilityZone"])}
        for (name, type), members in groups.items()
    ]
    return {LOOKUP: {"vpcId": VPC_ID, "vpcCidrBlock": cidr, "availabilityZones": [], "subnetGroups": answer}}
