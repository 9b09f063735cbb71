"""The AWS account and region that a deployment goes to, for `init` and `doctor`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import boto3
from botocore.config import Config

# A service that does not answer should cost the user seconds, not minutes.
IMPATIENT = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard", "max_attempts": 3})
SPOT_ROLE = "AWSServiceRoleForEC2Spot"


def default_region(session: boto3.Session) -> str | None:
    """As the CDK CLI finds it. boto3 does not read AWS_REGION."""
    return os.environ.get("AWS_REGION") or session.region_name


@dataclass(frozen=True)
class Account:
    session: boto3.Session
    caller_arn: str
    region: str
    _clients: dict[tuple[str, str], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, session: boto3.Session, region: str | None) -> Self:
        region = region or "us-east-1"  # Where the CDK CLI deploys if nothing names a region.
        sts = session.client("sts", region_name=region, config=IMPATIENT)
        return cls(session, sts.get_caller_identity()["Arn"], region)

    @property
    def partition(self) -> str:
        return self.caller_arn.split(":")[1]

    @property
    def id(self) -> str:
        return self.caller_arn.split(":")[4]

    def client(self, service: Any, region: str | None = None) -> Any:
        key = (service, region or self.region)
        if key not in self._clients:
            self._clients[key] = self.session.client(service, region_name=key[1], config=IMPATIENT)
        return self._clients[key]

    def listed(self, service: str, operation: str, key: str, **parameters: Any) -> Iterator[Any]:
        """The items under `key` in every page of a paginated call."""
        for page in self.client(service).get_paginator(operation).paginate(**parameters):
            yield from page.get(key, [])

    def eks_cluster(self, name: str, region: str | None = None) -> dict[str, Any]:
        """As DescribeCluster gives it. It is empty if there is no such cluster."""
        eks = self.client("eks", region)
        try:
            return dict(eks.describe_cluster(name=name)["cluster"])
        except eks.exceptions.ResourceNotFoundException:
            return {}

    def role_arn(self, name: str) -> str | None:
        """The role's whole ARN, with its path, or None if the account has no such role."""
        iam = self.client("iam")
        try:
            return str(iam.get_role(RoleName=name)["Role"]["Arn"])
        except iam.exceptions.NoSuchEntityException:
            return None
