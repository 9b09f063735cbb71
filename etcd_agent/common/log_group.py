from typing import cast

from aws_cdk import RemovalPolicy
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from constructs import Construct


class LogGroup(logs.LogGroup):
    """An encrypted log group whose retention is a number of days, as in the settings, and not CDK's enum."""

    def __init__(
        self, scope: Construct, id: str, *, key: kms.IKey, days: int, removal_policy: RemovalPolicy
    ) -> None:
        super().__init__(scope, id, encryption_key=key, removal_policy=removal_policy)
        cast(logs.CfnLogGroup, self.node.default_child).retention_in_days = days
