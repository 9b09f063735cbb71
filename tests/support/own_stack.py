"""Builds a stack such as a user's own CDK app has, and names existing resources for it to import."""

from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from tests.support.intrinsics import resolve
from tests.support.synth import assemble, new_app

KEY = "arn:aws:kms:us-east-1:000000000000:key/1234abcd-12ab-34cd-56ef-1234567890ab"
SECRET = "arn:aws:secretsmanager:us-east-1:000000000000:secret:orders-AbCdEf"


def stack_with_vpc(zones="abc"):
    stack = Stack(new_app(), "theirs")
    return stack, ec2.Vpc(stack, "Vpc", availability_zones=[f"us-east-1{zone}" for zone in zones])


def template(stack):
    return resolve(assemble(stack.node.root).templates[stack.stack_name], lambda name, _: name)


SUBNETS = ["subnet-0123456789abcdef0", "subnet-0123456789abcdef1", "subnet-0123456789abcdef2"]


def imported_vpc(stack):
    return ec2.Vpc.from_vpc_attributes(
        stack,
        "Vpc",
        vpc_id="vpc-0123456789abcdef0",
        availability_zones=[f"ap-southeast-2{zone}" for zone in "abc"],
        private_subnet_ids=SUBNETS,
        private_subnet_route_table_ids=["rtb-1", "rtb-2", "rtb-3"],
    )
