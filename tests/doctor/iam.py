"""Gives the fake AWS account its IAM roles."""

from tests.doctor.aws import ACCOUNT, Refusal
from tests.doctor.checking import THEN

SPOT = "aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot"
ECS = "aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS"


def role_arn(path_and_name):
    return f"arn:aws:iam::{ACCOUNT}:role/{path_and_name}"


def with_roles(aws, *roles):
    def answer(RoleName):
        for role in roles:
            path, _, name = f"/{role}".rpartition("/")
            if name == RoleName:
                found = {"Path": f"{path}/", "RoleName": name, "RoleId": "A" * 21, "CreateDate": THEN}
                return {"Role": found | {"Arn": role_arn(role)}}
        raise Refusal("NoSuchEntity")

    aws.answer("iam.get_role", answer)
    return aws
