"""The confirmation prompt of the commands that change a cluster."""

import sys
from argparse import Namespace

from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.text import counted
from platform_app.cli.vault.cluster import Cluster


def confirm(cluster: Cluster, arguments: Namespace, remark: str, *, keys: int) -> None:
    """Says how many etcd `keys` will change and in which cluster, then asks the user to confirm.

    Raises CommandError unless the answer is yes. With --yes, the remark and the question are skipped.
    """
    print(f"{counted(keys, 'key') if keys else 'No key'} will change in {cluster.location()}.", flush=True)
    if not arguments.yes:
        print(f"{remark} Type yes to go on: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise CommandError("nothing was changed: answer yes, or pass --yes")
