"""The arguments of every command, and how errors are shown."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import boto3
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from etcd_agent.credentials.secret import secret_arn
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.vault.objects import Missing
from platform_app.cli import backups, credentials, export, repair, restore, revoke, status, verify
from platform_app.cli.cluster import Cluster, CommandError

FAILED = 2


def _time(text: str) -> datetime:
    try:
        if (when := datetime.fromisoformat(text)).tzinfo:
            return when
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a time with a zone: write it like 2027-01-31T09:30:00Z")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="etcd-eks-platform", description="Deploys and operates the platform's etcd.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('etcd-eks-platform')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("app", help="be the CDK app: cdk deploy --app 'etcd-eks-platform app'")

    def command(name: str, run: Callable[[Cluster, Namespace], int], purpose: str) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(run=run)
        where = added.add_mutually_exclusive_group()
        where.add_argument(
            "--stack", default="platform-etcd", help="<name>-etcd, <name>-contiv or your own (%(default)s)"
        )
        where.add_argument("--vault", metavar="BUCKET", help="a replica, or a vault whose stack is gone")
        if name == "credentials":
            where.add_argument("--secret", type=secret_arn, metavar="ARN", help="needs no other permission")
        added.add_argument("--cluster", metavar="NAME", help="needed if the stack has several")
        added.add_argument("--profile", help="the AWS profile")
        added.add_argument("--region", help="the AWS region")
        return added

    for listing in (
        command("status", status.status, "show the members and the backup; exit 1 unless all is well"),
        command("backups", backups.backups, "list what can be restored"),
    ):
        listing.add_argument("--json", action="store_true", help="print JSON")

    verifying = command(
        "verify", verify.verify, "rebuild the newest backup here; exit 1 if any of it is damaged"
    )
    verifying.add_argument("--all", action="store_true", help="check the whole retention period")

    exporting = command(
        "export", export.export, "write a standard snapshot, of the end of the log or the past"
    )
    exporting.add_argument("file", type=Path)

    restoring = command("restore", restore.restore, "replace all data, keeping what it replaces")
    source = restoring.add_mutually_exclusive_group(required=True)
    for point in (exporting.add_mutually_exclusive_group(), source):
        point.add_argument("--time", type=_time, help="such as 2027-01-31T09:30:00Z")
        point.add_argument("--revision", type=int)
    source.add_argument("--file", type=Path, help="a snapshot or database of any etcd, compressed or not")
    source.add_argument("--cancel", action="store_true", help="withdraw a restore that is under way")
    restoring.add_argument(
        "--prefix", type=os.fsencode, help="restore only these keys, while the cluster serves"
    )
    restoring.add_argument(
        "--leased-keys",
        action="store_true",
        help="turn back keys with leases too, such as locks and elections",
    )
    restoring.add_argument("--v2-keys", type=Path, metavar="FILE", help="with --file, for Contiv's etcd")
    restoring.add_argument("--yes", action="store_true", help="do not ask first")

    repairing = command("repair", repair.repair, "bring back what was deleted or overwritten in the vault")
    repairing.add_argument("--yes", action="store_true", help="do not ask first")

    writing = command(
        "credentials", credentials.credentials, "write a client's files, print ETCDCTL_* variables"
    )
    writing.add_argument(
        "folder", type=Path, nargs="?", default=Path("etcd-credentials"), help="(%(default)s)"
    )
    writing.add_argument("--client", help="needed if the stack has several")
    writing.add_argument("--watch", action="store_true", help="keep the files current until stopped")

    revoking = command("revoke", revoke.revoke, "shut out a client's certificates, and issue a new one")
    revoking.add_argument("--client", required=True)
    revoking.add_argument("--yes", action="store_true", help="do not ask first")

    command("pause", status.pause, "keep a cluster that loses quorum from recovering by itself")
    command("resume", status.pause, "let it recover by itself again")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    if arguments.command == "app":
        from platform_app import app  # CDK takes seconds to import, and needs Node.

        app.main()
        return 0
    try:
        session = boto3.Session(profile_name=arguments.profile or None, region_name=arguments.region or None)
        if arguments.command == "credentials" and arguments.secret:
            return credentials.of_secret(session, arguments)
        if arguments.vault and arguments.cluster:
            raise CommandError("--cluster goes with --stack: a vault holds only one")
        if arguments.vault:
            return int(arguments.run(Cluster.of_vault(session, arguments.vault), arguments))
        return int(arguments.run(Cluster.of_stack(session, arguments.stack, arguments.cluster), arguments))
    except Missing as error:
        cause = f"{error} is no longer in the vault"
    except (CommandError, AgentError, OSError) as error:
        cause = str(error)
    except (BotoCoreError, Boto3Error, ClientError) as error:
        cause = f"{str(error).rstrip('.')}. Check your AWS credentials, --region and --stack"
    except KeyboardInterrupt:
        cause = "interrupted"
    print(f"etcd-eks-platform: {cause}", file=sys.stderr)
    return FAILED
