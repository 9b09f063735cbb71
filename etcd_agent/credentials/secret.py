"""Fetches a client's secret from the region that its ARN names."""

import re
from argparse import ArgumentTypeError

import boto3
from botocore.config import Config

from etcd_agent.runtime.client_secret import read_secret

TIMEOUTS = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard"})


class NotFilled(Exception):
    """The secret holds no credentials: it is still empty, was deleted, or was overwritten."""


def secret_arn(text: str) -> str:
    if not re.fullmatch(r"arn:[\w-]+:secretsmanager:[a-z\d-]+:\d{12}:secret:.+", text):
        raise ArgumentTypeError(f"{text!r} is not a secret's ARN: take it from the etcd stack's outputs")
    return text


def fetch_secret(session: boto3.Session, arn: str) -> dict[str, str]:
    # Create a boto3 client for each call. A client that was created while no AWS credentials were available
    # never picks them up later.
    secrets = session.client("secretsmanager", region_name=arn.split(":")[3], config=TIMEOUTS)
    if secret := read_secret(secrets, arn):
        return secret.as_dict()
    raise NotFilled(f"the leader has not filled {arn} yet, or it does not exist: see `status`")
