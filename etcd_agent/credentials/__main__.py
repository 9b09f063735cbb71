"""The sidecar: keeps one client's files current in a volume."""

from argparse import ArgumentParser
from pathlib import Path

import boto3

from etcd_agent.credentials.folder import Folder
from etcd_agent.credentials.secret import secret_arn
from etcd_agent.credentials.watch import watch

parser = ArgumentParser(prog="python -m etcd_agent.credentials", description=__doc__)
parser.add_argument("arn", type=secret_arn)
parser.add_argument("folder", type=Path)
arguments = parser.parse_args()
# The files are world-readable, because the containers that mount the volume may run as any user.
for _ in watch(boto3.Session(), arguments.arn, Folder(arguments.folder, world_readable=True)):
    pass
