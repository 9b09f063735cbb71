"""The arguments of every command, and the examples that its `--help` shows."""

import os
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

Run = Callable[[Cluster, Namespace], int]
AddCommand = Callable[[str, Run, str], ArgumentParser]


def parser() -> ArgumentParser:
    top = ArgumentParser(prog=PROGRAM, description="Deploys and operates the platform's etcd.")
    top.add_argument("--version", action="version", version=f"%(prog)s {version(PROGRAM)}")
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("app", **_help("be the CDK app", [f"cdk deploy --all --app '{PROGRAM} app'"]))

    def plain_command(name: str, purpose: str) -> ArgumentParser:
        examples = [f"{PROGRAM} {name} {example}".rstrip() for example in EXAMPLES[name]]
        return commands.add_parser(name, **_help(purpose, examples))

    def command(name: str, run: Run, purpose: str) -> ArgumentParser:
        added = plain_command(name, purpose)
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

    _add_preparing_commands(plain_command)
    _add_reading_commands(command)
    _add_changing_commands(command)
    _add_client_commands(command)
    return top


def _help(purpose: str, examples: list[str]) -> dict[str, Any]:
    return {
        "help": purpose,
        "description": purpose,
        "epilog": "\n  ".join(["examples:", *examples]),
        "formatter_class": RawDescriptionHelpFormatter,
    }


def _add_point(exclusive: _ActionsContainer) -> None:
    exclusive.add_argument("--time", type=zoned_time, help=f"what was backed up by then, such as {TIME}")
    exclusive.add_argument("--revision", type=int, help="as `history` and `backups` list them")


def _context_key(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError("must be KEY=VALUE, such as settings=prod.yaml")
    return key, value


def _add_preparing_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    starting = command("init", "write a first settings.yaml for the account of your credentials")
    starting.add_argument("--name", default="platform", help="prefixes the stacks (%(default)s)")
    for part, default, purpose in (
        ("etcd", True, "etcd on Fargate (on)"),
        ("eks", True, "EKS with Karpenter (on)"),
        ("contiv", False, "Contiv's etcd on EKS (off)"),
    ):
        starting.add_argument(f"--{part}", action=BooleanOptionalAction, default=default, help=purpose)
    starting.add_argument(
        "--architecture", choices=["amd64", "arm64"], default="amd64", help="of etcd's tasks (%(default)s)"
    )
    starting.add_argument("--region", help="the AWS region")

    checking = command("doctor", "find what would make `cdk deploy --all` fail; exit 1 if anything would")
    checking.add_argument(
        "-c",
        "--context",
        type=_context_key,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="the same that you give to `cdk deploy`",
    )
    checking.add_argument("--app", metavar="COMMAND", help="runs your app, if cdk.json does not name it")
    checking.set_defaults(region=None)  # `cdk deploy` takes it from the settings or the profile.

    for each in (starting, checking):
        each.add_argument("--profile", help="the AWS profile")


def _add_reading_commands(command: AddCommand) -> None:
    reporting = command("status", status.status, "show the members and the backup; exit 1 unless all is well")
    listing = command("backups", backups.backups, "list what can be restored")

    getting = command("get", get.get, "print a key's value, from the newest backup or the past")
    getting.add_argument("key", type=os.fsencode, metavar="KEY")
    _add_point(getting.add_mutually_exclusive_group())
    getting.add_argument("--prefix", action="store_true", help="print each key under KEY, and its value")

    tracing = command("history", history.history, "list each put and delete; etcd does not record who wrote")
    tracing.add_argument("prefix", type=os.fsencode, metavar="PREFIX", help="a key, a prefix, or '' for all")
    tracing.add_argument("--since", type=zoned_time, metavar="TIME", help=f"such as {TIME}")
    tracing.add_argument("--until", type=zoned_time, metavar="TIME", help="both ends are included")

    measuring = command("usage", usage.usage, "show the keys and bytes by prefix, and the database's size")
    measuring.add_argument("prefix", type=os.fsencode, metavar="PREFIX", nargs="?", default=b"")

    for each in (reporting, listing, getting, tracing, measuring):
        each.add_argument("--json", action="store_true", help="print JSON")

    verifying = command(
        "verify", verify.verify, "rebuild the newest backup here; exit 1 if any of it is damaged"
    )
    verifying.add_argument("--all", action="store_true", help="check the whole retention period")

    exporting = command(
        "export", export.export, "write a standard snapshot, of the end of the log or the past"
    )
    exporting.add_argument("file", type=Path)
    _add_point(exporting.add_mutually_exclusive_group())


def _add_changing_commands(command: AddCommand) -> None:
    restoring = command("restore", restore, "turn back one prefix or all data; it can be undone")
    source = restoring.add_mutually_exclusive_group(required=True)
    _add_point(source)
    source.add_argument(
        "--file", type=Path, help="a snapshot or data folder of any etcd, or an archive of one"
    )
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

    command("pause", pause.pause, "keep a cluster that loses quorum from recovering by itself")
    command("resume", pause.pause, "let it recover by itself again")


def _add_client_commands(command: AddCommand) -> None:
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
