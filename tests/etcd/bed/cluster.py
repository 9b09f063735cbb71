"""`Bed`, through which a drill starts a cluster, harms it and checks it."""

import contextlib
import math
import subprocess
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import grpc
import urllib3

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.names import CLIENT_PORT
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Point, Restore
from tests.etcd.bed import image
from tests.etcd.bed.balancer import Balancer
from tests.etcd.bed.clients import Client, Writers, check
from tests.etcd.bed.dns import Dns
from tests.etcd.bed.gateway import Gateway
from tests.etcd.bed.network import Vpc
from tests.etcd.bed.scheduler import Scheduler
from tests.etcd.bed.stack import Stack
from tests.etcd.bed.task import Revision
from tests.etcd.bed.timing import SCALE
from tests.support import command
from tests.support.intrinsics import REGION
from tests.support.synth import ETCD_ONLY, only, synthesize
from tests.support.tools import tool, unavailable
from tests.support.waiting import until


class Session(boto3.Session):
    """A boto3 session whose clients all call one URL: the emulator's or the gateway's."""

    def __init__(self, url):
        super().__init__("test", "test", region_name=REGION)
        self._url = url

    def client(self, service, **options):
        return super().client(service, endpoint_url=self._url, **options)


class Bed:
    """One deployment of the etcd stack on this machine. It runs no task until `start` or `settle`.

    `deployment` takes the same options as `begin_deployment`. `environment` overrides the agents' variables.
    """

    def __init__(self, aws, folder, network, environment, stack_name=None, **deployment):
        self.aws, self.folder, self.network, self._environment = aws, folder, network, environment
        self._deployment = deployment
        self.stack = Stack(aws, self._assembly(**deployment).templates["etcd"], stack_name)
        self.vault = Vault(Session(aws.url), self.stack.bucket)
        self.dns = self.balancer = None
        if isinstance(network, Vpc):
            name = urlsplit(self.stack.environment["AGENT_ENDPOINT"]).hostname
            self.dns = Dns(
                network, name, math.ceil(int(self.stack.environment["AGENT_DNS_TTL_SECONDS"]) * SCALE)
            )
        if self.stack.service["LoadBalancers"]:
            self.need_vpc()
            kinds = (f"AWS::ElasticLoadBalancingV2::{kind}" for kind in ("TargetGroup", "Listener"))
            self.balancer = Balancer(folder, network, *(only(self.stack.template, kind) for kind in kinds))
        self.scheduler = Scheduler(self.stack.cluster_arn, folder, network, self.dns, self.balancer)
        self.gateway = Gateway(network.router, aws.url, self.scheduler.tasks, self.stack.policy())
        self.begin_deployment()
        self.writers = None
        self.admin = None
        """The name of the client as which `client()` connects. None means the first of `etcd.clients`."""

    def close(self):
        if self.writers:
            self.writers.stop()
        self.scheduler.close()
        self.gateway.close()
        if self.dns:
            self.dns.close()
        if self.balancer:
            self.balancer.close()
        self.purge("")  # Free the memory in which the emulator keeps the vault's objects.
        # An agent logs the field `bug_at` for an exception that it did not expect.
        assert not [line for line in self.lines() if "bug_at" in line]

    def need_vpc(self):
        """Skips the test, or fails it in CI, unless the bed has the routed network that requires root."""
        if not isinstance(self.network, Vpc):
            unavailable("this test makes network namespaces: run it as root")

    @staticmethod
    def _assembly(release=None, etcd_bin=None, **etcd):
        region = {"region": REGION} if "replica_region" in etcd else {}
        shared = {} if etcd.get("access") else {"enforce_access": False}
        return synthesize(ETCD_ONLY | region | {"etcd": shared | etcd})

    # Starting, deploying and stopping tasks, as ECS does.

    @property
    def tasks(self):
        """Returns the tasks that are running and have not been told to stop."""
        return self.scheduler.running()

    def start(self, writing=True):
        """Starts the tasks and, by default, the background writers. Returns the bed once it has settled."""
        self.scheduler.launching = True
        self.until(self.secret, "the client's secret")
        if writing:
            self.start_writing()
        return self.settle()

    def begin_deployment(self, **changes):
        """Gives the scheduler a new revision of the service to roll out, without waiting for the rollout.

        `changes` are keys of the `etcd` settings, and stay in force for later deployments. Two more keys are
        accepted: `release` is the archive of a released agent to run in place of the checkout's, and
        `etcd_bin` is a folder of etcd binaries.
        """
        self._deployment |= changes
        assembly, release = self._assembly(**self._deployment), self._deployment.get("release")
        stack, built = self.stack, image.released(release) if release else image.staged(assembly)
        stack.update(assembly.templates["etcd"])
        environment = stack.environment | self.aws.environment() | stack.credentials | built.environment
        etcd = image.etcd_programs(self._deployment.get("etcd_bin") or Path(tool("etcd")).parent)
        environment |= {
            "AWS_ENDPOINT_URL": self.gateway.url,
            "AGENT_DNS_TTL_SECONDS": str(self.dns.ttl if self.dns else 0),
            "PATH": f"{environment['PATH']}:{etcd}",
        }
        environment |= self._environment
        draining = self.balancer and self.balancer.draining_seconds
        self.scheduler.deploy(Revision(stack.service, stack.definition, built, environment, draining))

    def deploy(self, **changes):
        """Replaces every task in a rolling deployment, waits for it, and asserts that it succeeded."""
        failed = self.scheduler.failed_deployments
        self.begin_deployment(**changes)
        self.settle()
        assert self.scheduler.failed_deployments == failed, f"it was rolled back\n{self._story()}"
        return self

    def kill(self, *tasks, replace=True):
        """Kills the tasks, disks included. With `replace=False`, no new task starts until `settle`."""
        with self.scheduler.lock:
            self.scheduler.launching = replace
            for task in tasks:
                task.kill()

    def lose_all(self):
        """Kills every task and waits until all are STOPPED. No new task starts until `settle`."""
        self.kill(*(tasks := self.tasks), replace=False)
        self.until(lambda: all(task.state == "STOPPED" for task in tasks), "every task to end")

    def stop_all(self):
        """Stops every task gracefully, and asserts that each exits with 0. None starts until `settle`."""
        with self.scheduler.lock:
            self.scheduler.launching = False
            tasks = self.tasks
            for task in tasks:
                task.terminate()
        self.until(lambda: all(task.state == "STOPPED" for task in tasks), "every task to stop")
        assert [task.status for task in tasks] == [0] * len(tasks)

    # Connecting to etcd, as clients do.

    def secret(self):
        """Returns the first client's secret, or None until an agent has filled it."""
        return self.stack.secret(self._deployment.get("clients", ["default"])[0])

    def start_writing(self, **options):
        self.writers = Writers(self.secret, lambda: [task.address for task in self.tasks], **options)

    def client(self, task=None):
        secret = self.stack.secret(self.admin) if self.admin else self.secret()
        return Client(secret, (task or self.tasks[0]).address)

    def etcdctl(self, *arguments, task=None, secret=None, check=True, input=None):
        flags = [
            f"--endpoints=https://{(task or self.tasks[0]).address}:{CLIENT_PORT}",
            "--command-timeout=30s",
        ]
        line = [tool("etcdctl"), *self.tls_flags(secret), *flags, *arguments]
        return subprocess.run(line, capture_output=True, text=True, check=check, input=input)

    def v2(self, method, path, task=None, part="node"):
        """Sends a request to etcd's v2 keys API, and returns the field `part` of the reply."""
        self.tls_flags()
        files = {"ca_certs": "ca", "cert_file": "cert", "key_file": "key"}
        tls = {option: self.folder / name for option, name in files.items()}
        with urllib3.HTTPSConnectionPool((task or self.tasks[0]).address, CLIENT_PORT, **tls) as pool:
            return pool.request(method, f"/v2/keys/{path}", timeout=30).json()[part]

    def tls_flags(self, secret=None):
        """Writes a secret to the files ca, cert and key in `folder`, and returns etcdctl's flags."""
        secret = secret or self.secret()
        for part in ("ca", "cert", "key"):
            (self.folder / part).write_text(secret[part])
        return [f"--cacert={self.folder}/ca", f"--cert={self.folder}/cert", f"--key={self.folder}/key"]

    def status(self, task):
        """Returns etcd's status on the task, or None if etcd does not answer."""
        with contextlib.suppress(grpc.RpcError), self.client(task) as client:
            return client.status()

    def current_leader(self):
        statuses = ((task, self.status(task)) for task in self.tasks)
        return next((task for task, s in statuses if s and s.leader == s.header.member_id), None)

    def leader(self):
        """Waits until a task leads, and returns that task."""
        return self.until(self.current_leader, "a leader")

    def followers(self):
        leader = self.leader()
        return [task for task in self.tasks if task is not leader]

    # Running commands and changing the vault, as operators do.

    def command(self, name, *arguments, **options):
        """Runs an `etcd-eks-platform` command on this stack, and returns its output."""
        return command.run(
            self.aws, name, "--stack", self.stack.name, *arguments, folder=self.folder, **options
        )

    def restore(self, revision, generation=1):
        """Requests a restore in the record, as the `restore` command does, but neither checks nor waits."""
        point = Point(generation=generation, revision=revision)
        request = Restore(id=uuid.uuid4().hex, point=point)
        self.vault.update(lambda record: record.replace(restore=record.restore or request))

    def empty_vault(self):
        """Deletes every object as `aws s3 rm --recursive` does, which leaves the old versions in place."""
        self.vault.delete(list(self.vault.keys("")))

    def purge(self, prefix, vault=None):
        """Deletes every version of the objects under the prefix, as S3 does a week after a deletion."""
        s3, where = self.aws.client("s3"), {"Bucket": (vault or self.vault).bucket}
        for page in list(s3.get_paginator("list_object_versions").paginate(**where, Prefix=prefix)):
            found = [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
            if objects := [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in found]:
                s3.delete_objects(**where, Delete={"Objects": objects})

    def take_snapshot(self):
        """Makes the leader take a snapshot, by adding an etcd role, and returns that snapshot."""
        before = self.snapshots()[-1]
        self.etcdctl("role", "add", uuid.uuid4().hex)
        return self.until(
            lambda: (newest := self.snapshots()[-1]).auth > before.auth and newest, "a snapshot"
        )

    # Observing the cluster, waiting for it, and checking its guarantees.

    @property
    def record(self):
        return self.vault.read().record

    def snapshots(self):
        return list(Snapshot.listed(self.vault, self.record.generation))

    def segments(self):
        return list(Segment.listed(self.vault, self.record.generation))

    def lines(self, event=None):
        """Returns the parsed log lines of all tasks, stopped ones included, optionally of one event only."""
        return [line for task in list(self.scheduler.tasks.values()) for line in task.lines(event)]

    def until(self, condition, what, timeout=150):
        """Returns the condition's first true value. A time-out fails with the end of the agents' logs."""
        return until(condition, lambda: f"{what}\n{self._story()}", timeout)

    def settled(self):
        return self.scheduler.steady() and self.one_cluster()

    def settle(self):
        """Lets the scheduler launch tasks, and waits until exactly those tasks are one cluster's voters.

        If the background writers are running, this also waits for new writes to succeed.
        """
        self.scheduler.launching = True
        self.until(self.settled, "the wanted voters")
        if self.writers:
            self.more_writes()
        return self

    def more_writes(self, count=10):
        """Waits until `count` writes that are sent from now on have been acknowledged."""
        now = time.monotonic()
        self.until(lambda: len(self.writers.since(now)) >= count, "writes")

    def shipped(self):
        """Waits until the change log in the vault holds every write so far.

        Returns the `time.monotonic()` at which the wait began. Any write acknowledged by then is backed up.
        """
        now, revision = time.monotonic(), self.status(self.leader()).header.revision
        self.until(lambda: any(each.last >= revision for each in self.segments()), "the change log")
        return now

    def verify(self, may_lose=lambda write: False, generations=1, unhealthy=()):
        """Waits for the cluster to settle, asserts its guarantees, and returns the writes that were lost.

        `may_lose(write)` says which of the background writers' acknowledged writes this drill may lose.
        `generations` is how many generations the record must list, or None for any number. `unhealthy` lists
        the tasks that are allowed to have failed a health check.
        """
        self.settle()
        writes = list(self.writers.writes)
        with self.client() as client:
            lost = check(writes, client.read(b"w/"), self.record.history, may_lose)
        assert generations in (None, len(self.record.history))
        assert not self.gateway.denied, self.gateway.denied[0]
        assert {task for task in self.scheduler.tasks.values() if task.turned_unhealthy} <= set(unhealthy)
        assert not [line for line in self.lines() if "w/" in str(line)], "a key was logged"
        return lost

    def one_cluster(self):
        """Returns whether the running tasks are the only members of one cluster, and all of them vote."""
        wanted = {task.id for task in self.tasks}
        clusters = set()
        for task in self.tasks:
            try:
                with self.client(task) as client:
                    reply = client.cluster.MemberList(pb.MemberListRequest(linearizable=True), timeout=2)
            except grpc.RpcError:
                return False
            if {member.name for member in reply.members} != wanted or any(m.isLearner for m in reply.members):
                return False
            clusters.add(reply.header.cluster_id)
        return len(clusters) == 1

    def _story(self):
        """Returns the last log lines of the latest agents, for a failure's message."""
        story = []
        for task in list(self.scheduler.tasks.values())[-10:]:
            lines = [line for line in task.log_path.read_text().splitlines() if '"metrics"' not in line]
            own = [line[:300] for line in lines if '"event": "etcd"' not in line]
            story += [f"-- {task.address} {task.state}, status {task.status}, {task.log_path}"]
            story += own[-8:]
        return "\n".join(story)
