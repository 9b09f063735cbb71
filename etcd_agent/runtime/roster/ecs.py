"""The roster on ECS: every task is a new member, and every task holds a vote."""

import os
import time
from collections.abc import Mapping, Set

import boto3
import urllib3
from pydantic import BaseModel

from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.roster.interface import Identity, Verdicts
from etcd_agent.runtime.vault.record import Entry

# A task that ECS does not know counts as gone only this long after it entered the record. ECS remembers a
# stopped task for at least an hour, so a younger unknown task is just too new to appear in ECS's API.
FORGOTTEN_SECONDS = 3600


class Network(BaseModel):
    IPv4Addresses: list[str] = []


class Container(BaseModel):
    Networks: list[Network] = []


class TaskMetadata(BaseModel):
    Cluster: str
    TaskARN: str
    AvailabilityZone: str
    Containers: list[Container]


class EcsRoster:
    keeps_disk = False

    def __init__(self, session: boto3.Session) -> None:
        self._ecs = session.client("ecs", config=FAIL_FAST)
        self._cluster = self._task = ""

    def me(self) -> Identity:
        reply = urllib3.request("GET", os.environ["ECS_CONTAINER_METADATA_URI_V4"] + "/task", timeout=5)
        task = TaskMetadata.model_validate_json(reply.data)
        self._cluster, self._task = task.Cluster, task.TaskARN
        addresses = [
            address
            for container in task.Containers
            for network in container.Networks
            for address in network.IPv4Addresses
        ]
        if not addresses:
            raise AgentError("the task's metadata has no address yet")
        return Identity(
            name=_id(task.TaskARN), ref=task.TaskARN, address=addresses[0], zone=task.AvailabilityZone
        )

    def judge(self, members: Mapping[str, Entry], silent: Set[str]) -> Verdicts:
        # Match replies by task id, because ECS does not promise to return an ARN in the form that was sent.
        suspects = {_id(entry.ref): address for address, entry in members.items() if address in silent}
        if not suspects:
            return Verdicts()
        reply = self._ecs.describe_tasks(
            cluster=self._cluster, tasks=[members[address].ref for address in silent]
        )
        tasks = {suspects[_id(task["taskArn"])]: task for task in reply["tasks"]}
        # In any earlier state, such as STOPPING, the task's etcd may still be running.
        stopped = {address for address, task in tasks.items() if task["lastStatus"] in ("STOPPED", "DELETED")}
        missing = {
            suspects[_id(failure["arn"])] for failure in reply["failures"] if failure["reason"] == "MISSING"
        }
        forgotten = {
            address for address in missing if time.time() - members[address].entered_at > FORGOTTEN_SECONDS
        }
        unwanted = {
            address
            for address, task in tasks.items()
            if task.get("healthStatus") == "UNHEALTHY" or task.get("desiredStatus") == "STOPPED"
        }
        return Verdicts(gone=frozenset(stopped | forgotten), unwanted=frozenset(unwanted))

    def replace_me(self, reason: str) -> None:
        # Ask ECS to stop the task. An agent that is blocked on its disk cannot exit, and ECS can take an hour
        # to replace a task that only fails its health check.
        self._ecs.stop_task(cluster=self._cluster, task=self._task, reason=reason)


def _id(arn: str) -> str:
    return arn.rpartition("/")[2]
