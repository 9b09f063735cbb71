"""The question before a command that changes a cluster."""

import sys
from argparse import Namespace

from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.text import counted
from platform_app.cli.vault.cluster import Cluster


def confirm(cluster: Cluster, arguments: Namespace, remark: str, *, keys: int) -> None:
    """`keys` is how many of etcd's keys the command will change."""
    print(f"{counted(keys, 'key') if keys else 'No key'} will change in {cluster.place()}.", flush=True)
    if not arguments.yes:
        print(f"{remark} Type yes to go on: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise CommandError("nothing was changed: answer yes, or pass --yes")
