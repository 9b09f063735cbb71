"""The `pause` and `resume` commands, which turn automatic recovery from a loss of quorum off and on."""

from argparse import Namespace

from platform_app.cli.vault.cluster import Cluster


def pause(cluster: Cluster, arguments: Namespace) -> int:
    paused = arguments.command == "pause"
    cluster.record_to_change()  # This raises if the vault is a replica or has no record.
    cluster.vault.update(lambda record: record.replace(paused=paused))
    print("A cluster that loses quorum now stays down." if paused else "Automatic recovery is on.")
    return 0
