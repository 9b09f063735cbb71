"""The arguments of every command, and the examples that its `--help` shows."""

import os
import textwrap
from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
    _ActionsContainer,
)
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from etcd_agent.credentials.secret import secret_arn
from platform_app.cli.commands import (
    backups,
    credentials,
    export,
    get,
    history,
    pause,
    repair,
    revoke,
    status,
    usage,
    verify,
)
from platform_app.cli.commands.restore.command import restore
from platform_app.cli.terminal.times import zoned_time
from platform_app.cli.vault.cluster import Cluster

PROGRAM = "etcd-eks-platform"
TIME = "2027-01-31T09:30:00Z"
EXAMPLES = {
    "init": ["", "--name dev --no-eks", "--region eu-west-1 --architecture arm64"],
    "doctor": ["", "-c settings=prod.yaml -c protect=false"],
    "status": ["", "--stack prod-contiv --json"],
    "backups": ["", "--stack prod-etcd-replica --region eu-central-1"],
    "get": [f"/config/x --time {TIME}", "/config/x --revision 184466 > x.yaml", "/config/ --prefix --json"],
    "history": ["/config/x", f"/config/ --since {TIME} --json"],
    "usage": ["", "/registry/ --json"],
    "verify": ["--all"],
    "export": ["snapshot.db", f"--time {TIME} past.db"],
    "restore": [
        f"--prefix /config/ --time {TIME}",
        "--prefix /jobs/ --revision 184466 --leased-keys",
        f"--time {TIME}",
        "--file snapshot.db",
    ],
    "repair": ["--stack prod-etcd"],
    "credentials": ["--client orders ./certificates"],
    "revoke": ["--client orders"],
    "pause": ["--stack prod-etcd"],
    "resume": ["--stack prod-etcd"],
}

HELP_WIDTH = 78

Run = Callable[[Cluster, Namespace], int]
AddCommand = Callable[[str, Run, str], ArgumentParser]


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog=PROGRAM,
        description="Prepares deployments of the platform, and operates its etcd clusters. A cluster "
        "is reached through its vault, the S3 bucket that holds its backups and its members' reports.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {version(PROGRAM)}")
    commands = top.add_subparsers(dest="command", required=True)
    app_example = f"cdk deploy --all --app '{PROGRAM} app'"
    commands.add_parser(
        "app", **_help("run the platform's CDK app, for the --app option of `cdk`", [app_example])
    )

    def plain_command(name: str, purpose: str) -> ArgumentParser:
        examples = [f"{PROGRAM} {name} {example}".rstrip() for example in EXAMPLES[name]]
        return commands.add_parser(name, **_help(purpose, examples))

    def cluster_command(name: str, run: Run, purpose: str) -> ArgumentParser:
        """Adds a command that works on a deployed cluster, with the options that choose the cluster."""
        subparser = plain_command(name, purpose)
        subparser.set_defaults(run=run)
        where = subparser.add_mutually_exclusive_group()
        where.add_argument(
            "--stack",
            default="platform-etcd",
            help="the cluster's stack: <name>-etcd, <name>-contiv or your own (default: %(default)s)",
        )
        where.add_argument(
            "--vault",
            metavar="BUCKET",
            help="use this backup bucket in place of a stack: a replica, or the vault of a deleted stack",
        )
        if name == "credentials":
            where.add_argument(
                "--secret",
                type=secret_arn,
                metavar="ARN",
                help="read this client's secret directly, which needs no access to the stack or the vault",
            )
        subparser.add_argument(
            "--cluster", metavar="NAME", help="the name of the cluster, if the stack has several"
        )
        subparser.add_argument("--profile", help="the AWS profile to use")
        subparser.add_argument("--region", help="the AWS region of the stack or the vault")
        return subparser

    _add_preparing_commands(plain_command)
    _add_reading_commands(cluster_command)
    _add_changing_commands(cluster_command)
    _add_client_commands(cluster_command)
    return top


def _help(purpose: str, examples: list[str]) -> dict[str, Any]:
    return {
        "help": purpose,
        # The formatter keeps the examples on their own lines, but does not wrap the description.
        "description": textwrap.fill(purpose, HELP_WIDTH),
        "epilog": "\n  ".join(["examples:", *examples]),
        "formatter_class": RawDescriptionHelpFormatter,
    }


def _add_time_and_revision(exclusive: _ActionsContainer) -> None:
    exclusive.add_argument(
        "--time", type=zoned_time, help=f"use the last revision backed up by this time, such as {TIME}"
    )
    exclusive.add_argument(
        "--revision", type=int, help="use this etcd revision; `history` and `backups` list revisions"
    )


def _context_key(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError("must be KEY=VALUE, such as settings=prod.yaml")
    return key, value


def _add_preparing_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    init_parser = command("init", "write a first settings.yaml for the account of your credentials")
    init_parser.add_argument(
        "--name", default="platform", help="the prefix of the stacks' names (default: %(default)s)"
    )
    for part, default, purpose in (
        ("etcd", True, "whether to include etcd on Fargate (default: yes)"),
        ("eks", True, "whether to include EKS with Karpenter (default: yes)"),
        ("contiv", False, "whether to include Contiv's etcd, which needs EKS (default: no)"),
    ):
        init_parser.add_argument(f"--{part}", action=BooleanOptionalAction, default=default, help=purpose)
    init_parser.add_argument(
        "--architecture",
        choices=["amd64", "arm64"],
        default="amd64",
        help="the CPU architecture of etcd's Fargate tasks (default: %(default)s)",
    )
    init_parser.add_argument("--region", help="the AWS region to deploy to")

    doctor_parser = command(
        "doctor", "find what would make `cdk deploy --all` fail; exit 1 if anything would"
    )
    doctor_parser.add_argument(
        "-c",
        "--context",
        type=_context_key,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a CDK context value; give the same -c options as you give to `cdk deploy`",
    )
    doctor_parser.add_argument(
        "--app", metavar="COMMAND", help="the command that runs your CDK app (default: the `app` in cdk.json)"
    )
    # `doctor` has no --region, because `cdk deploy` takes the region from the settings or the profile.
    doctor_parser.set_defaults(region=None)

    for subparser in (init_parser, doctor_parser):
        subparser.add_argument("--profile", help="the AWS profile to use")


def _add_reading_commands(command: AddCommand) -> None:
    status_parser = command(
        "status",
        status.status,
        "show the health of the members and the backups; exit 1 if there is a problem",
    )
    backups_parser = command("backups", backups.backups, "list the times and revisions that can be restored")

    get_parser = command(
        "get", get.get, "print a key's value from the newest backup, or from an earlier time or revision"
    )
    get_parser.add_argument("key", type=os.fsencode, metavar="KEY", help="the etcd key to read")
    _add_time_and_revision(get_parser.add_mutually_exclusive_group())
    get_parser.add_argument(
        "--prefix", action="store_true", help="print every key that begins with KEY, and its value"
    )

    history_parser = command(
        "history",
        history.history,
        "list the puts and deletes under a prefix; etcd does not record who made them",
    )
    history_parser.add_argument(
        "prefix",
        type=os.fsencode,
        metavar="PREFIX",
        help="list the keys that begin with PREFIX; give '' for all keys",
    )
    history_parser.add_argument(
        "--since",
        type=zoned_time,
        metavar="TIME",
        help=f"list only changes backed up at or after this time, such as {TIME}",
    )
    history_parser.add_argument(
        "--until", type=zoned_time, metavar="TIME", help="list only changes backed up at or before this time"
    )

    usage_parser = command(
        "usage", usage.usage, "show how many keys and bytes each prefix holds, and the database's size"
    )
    usage_parser.add_argument(
        "prefix",
        type=os.fsencode,
        metavar="PREFIX",
        nargs="?",
        default=b"",
        help="break down only the keys that begin with PREFIX (default: all keys)",
    )

    for subparser in (status_parser, backups_parser, get_parser, history_parser, usage_parser):
        subparser.add_argument("--json", action="store_true", help="print JSON in place of text")

    verify_parser = command(
        "verify",
        verify.verify,
        "check the newest backup by rebuilding it on this machine; exit 1 if any of it is damaged or missing",
    )
    verify_parser.add_argument(
        "--all", action="store_true", help="also check every older backup that is retained"
    )

    export_parser = command(
        "export",
        export.export,
        "write a standard etcd snapshot from the newest backup, or from an earlier time or revision",
    )
    export_parser.add_argument("file", type=Path, help="the snapshot file to write, which must not exist yet")
    _add_time_and_revision(export_parser.add_mutually_exclusive_group())


def _add_changing_commands(command: AddCommand) -> None:
    restore_parser = command(
        "restore",
        restore,
        "restore the whole cluster, which cuts clients off meanwhile, or only the keys under --prefix; "
        "a restore can be undone",
    )
    source = restore_parser.add_mutually_exclusive_group(required=True)
    _add_time_and_revision(source)
    source.add_argument(
        "--file",
        type=Path,
        help="replace all data with this snapshot or data folder of any etcd, which may be in an archive",
    )
    source.add_argument("--cancel", action="store_true", help="withdraw a restore that is under way")
    restore_parser.add_argument(
        "--prefix",
        type=os.fsencode,
        help="restore only the keys that begin with PREFIX, while the cluster keeps serving",
    )
    restore_parser.add_argument(
        "--leased-keys",
        action="store_true",
        help="also restore keys that have leases, which can give a lock or an election to a past holder",
    )
    restore_parser.add_argument(
        "--v2-keys",
        type=Path,
        metavar="FILE",
        help="with --file on Contiv's etcd, take the v2 keys from this JSON file, "
        "such as the one that `export` writes",
    )
    restore_parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")

    repair_parser = command(
        "repair",
        repair.repair,
        "bring back deleted or overwritten backups and other objects in the vault, from S3's old versions",
    )
    repair_parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")

    command(
        "pause",
        pause.pause,
        "turn automatic recovery off, so that a cluster that loses quorum or stops stays down until `resume`",
    )
    command("resume", pause.pause, "turn automatic recovery on again after `pause`")


def _add_client_commands(command: AddCommand) -> None:
    credentials_parser = command(
        "credentials",
        credentials.credentials,
        "write a client's certificate and other credentials to files, "
        "and print the ETCDCTL_* variables that use them",
    )
    credentials_parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("etcd-credentials"),
        help="the folder to write the files to (default: %(default)s)",
    )
    credentials_parser.add_argument("--client", help="the name of the client, if the stack declares several")
    credentials_parser.add_argument(
        "--watch",
        action="store_true",
        help="keep running, and update the files when the client's secret changes",
    )

    revoke_parser = command(
        "revoke", revoke.revoke, "revoke a client's certificates and password, and put new ones in its secret"
    )
    revoke_parser.add_argument("--client", required=True, help="the name of the client to revoke")
    revoke_parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
