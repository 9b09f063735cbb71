"""The AWS account and region that a deployment goes to, for `init` and `doctor`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import boto3
from botocore.config import Config

# With boto3's default timeouts, a service that does not answer would hold the command up for minutes.
SHORT_TIMEOUTS = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard", "max_attempts": 3})
SPOT_ROLE = "AWSServiceRoleForEC2Spot"


def default_region(session: boto3.Session) -> str | None:
    """Returns the default region as the CDK CLI finds it. Unlike boto3, the CDK CLI reads AWS_REGION."""
    return os.environ.get("AWS_REGION") or session.region_name


@dataclass(frozen=True)
class Account:
    """The account of the credentials and the region to deploy to, with cached boto3 clients."""

    session: boto3.Session
    caller_arn: str
    region: str
    _clients: dict[tuple[str, str], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, session: boto3.Session, region: str | None) -> Self:
        """Asks STS whose credentials the session has, and returns that account."""
        region = region or "us-east-1"  # The CDK CLI also falls back to us-east-1.
        sts = session.client("sts", region_name=region, config=SHORT_TIMEOUTS)
        return cls(session, sts.get_caller_identity()["Arn"], region)

    @property
    def partition(self) -> str:
        return self.caller_arn.split(":")[1]

    @property
    def id(self) -> str:
        return self.caller_arn.split(":")[4]

    def client(self, service: Any, region: str | None = None) -> Any:
        region = region or self.region
        key = (service, region)
        if key not in self._clients:
            self._clients[key] = self.session.client(service, region_name=region, config=SHORT_TIMEOUTS)
        return self._clients[key]

    def list_all(self, service: str, operation: str, key: str, **parameters: Any) -> Iterator[Any]:
        """Yields the items under `key` from every page of a paginated call."""
        for page in self.client(service).get_paginator(operation).paginate(**parameters):
            yield from page.get(key, [])

    def eks_cluster(self, name: str, region: str | None = None) -> dict[str, Any]:
        """Returns the cluster as DescribeCluster describes it, or {} if there is no such cluster."""
        eks = self.client("eks", region)
        try:
            return dict(eks.describe_cluster(name=name)["cluster"])
        except eks.exceptions.ResourceNotFoundException:
            return {}

    def role_arn(self, name: str) -> str | None:
        """Returns the role's full ARN, including its path, or None if the account has no such role."""
        iam = self.client("iam")
        try:
            return str(iam.get_role(RoleName=name)["Role"]["Arn"])
        except iam.exceptions.NoSuchEntityException:
            return None
