"""The roster on ECS: every task is a new member, and every task holds a vote."""

import os
import time
from collections.abc import Mapping, Set

import boto3
import urllib3

from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.roster.interface import Identity, Verdicts
from etcd_agent.runtime.vault.record import Entry

# ECS describes a stopped task for at least an hour. A younger one that is missing is just not visible yet.
FORGOTTEN_SECONDS = 3600


class EcsRoster:
    keeps_disk = False

    def __init__(self, session: boto3.Session) -> None:
        self._ecs = session.client("ecs", config=FAIL_FAST)
        self._cluster = ""

    def me(self) -> Identity:
        task = urllib3.request("GET", os.environ["ECS_CONTAINER_METADATA_URI_V4"] + "/task", timeout=5).json()
        self._cluster = task["Cluster"]
        networks = (network for container in task["Containers"] for network in container.get("Networks", ()))
        return Identity(
            name=task["TaskARN"].rsplit("/", 1)[1],
            ref=task["TaskARN"],
            address=next(networks)["IPv4Addresses"][0],
            zone=task["AvailabilityZone"],
        )

    def judge(self, members: Mapping[str, Entry], silent: Set[str]) -> Verdicts:
        suspects = {entry.ref: address for address, entry in members.items() if address in silent}
        if not suspects:
            return Verdicts()
        reply = self._ecs.describe_tasks(cluster=self._cluster, tasks=list(suspects))
        # In every earlier state, its etcd may still be running.
        stopped = {task["taskArn"] for task in reply["tasks"] if task["lastStatus"] in ("STOPPED", "DELETED")}
        missing = {failure["arn"] for failure in reply["failures"] if failure["reason"] == "MISSING"}
        return Verdicts(
            gone=frozenset(
                address
                for ref, address in suspects.items()
                if ref in stopped
                or (ref in missing and time.time() - members[address].entered_at > FORGOTTEN_SECONDS)
            )
        )
