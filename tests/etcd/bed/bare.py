"""Runs etcd without an agent, as a source of foreign snapshots and as the benchmarks' baseline."""

import contextlib
import os
import subprocess

import grpc

from etcd_agent.runtime.config import DAY, AgentConfig
from etcd_agent.runtime.etcd.flags import base_flags, serving_flags, url
from etcd_agent.runtime.etcd.process import go_settings
from etcd_agent.runtime.member.survey import leads
from etcd_agent.runtime.names import CLIENT_PORT, PEER_PORT
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.tls.certificates import TlsFiles
from tests.etcd.bed.cgroups import Cgroup
from tests.etcd.bed.clients import Client
from tests.etcd.bed.network import Loopback, Vpc
from tests.support.tools import tool
from tests.support.waiting import until

QUOTA = 8 << 30
# The task size for benchmarks: the default CPU units, and enough MiB of memory for the benchmarks' data.
TASK = (512, 4096)


class Bare(contextlib.ExitStack):
    """An etcd cluster without agents. Like the product, it uses TLS and etcd's default timers.

    Each member is named after its address. The options make the cluster more like one on the test bed:

    - `task` is a pair of CPU units and MiB of memory, to which each member is limited.
    - `tuned`, with `task`, gives etcd the flags and Go settings that an agent would choose for that size.
    - `routed` puts the members on a network like the tasks', where a packet costs more CPU than on loopback.
    """

    def __init__(self, folder, size=1, task=None, tuned=False, routed=False):
        super().__init__()
        self._tuned_for = task if tuned else None
        folder.mkdir(parents=True, exist_ok=True)
        self._network = self.enter_context(contextlib.closing(Vpc(folder) if routed else Loopback()))
        prefix = self._network.prefix
        self.folder, self.processes = folder, {}
        self.addresses = [f"{prefix}.{host}" for host in range(2, 2 + size)]
        self._cgroups = {each: Cgroup(f"bare-{each}", *task) for each in self.addresses if task}
        for cgroup in self._cgroups.values():
            self.callback(cgroup.remove)
        issuer = authority.Authority.create(authority.new_key(), "bare")
        self.files = {address: TlsFiles(folder / f"{address}.tls") for address in self.addresses}
        for address, files in self.files.items():
            files.renew(issuer, address, (), DAY)
        self._paths = {"ca": files.ca, "cert": files.root, "key": files.key}

    def limited(self, address, command):
        """Returns a command line that runs `command` within that member's CPU and memory limits, if any."""
        return self._cgroups[address].command(command) if self._cgroups else command

    def secret(self):
        return {part: path.read_text() for part, path in self._paths.items()}

    def tls_flags(self):
        return [
            f"--cacert={self._paths['ca']}",
            f"--cert={self._paths['cert']}",
            f"--key={self._paths['key']}",
        ]

    def client(self, address=None):
        return Client(self.secret(), address or self.addresses[0])

    def start(self, address, cluster, state="new"):
        flags = base_flags(
            self.files[address], address, self.folder / address, url(address, PEER_PORT), v2=False
        )
        flags |= dict.fromkeys(("listen-client-urls", "advertise-client-urls"), url(address, CLIENT_PORT))
        flags |= {
            "listen-peer-urls": url(address, PEER_PORT),
            "initial-cluster": ",".join(f"{each}={url(each, PEER_PORT)}" for each in cluster),
            "initial-cluster-state": state,
            "quota-backend-bytes": QUOTA,
        }
        environment = dict(os.environ)
        if self._tuned_for:
            cpu_units, memory_bytes = self._tuned_for[0], self._tuned_for[1] << 20
            names = dict.fromkeys(("cluster", "bucket", "ca_key"), "bare")
            config = AgentConfig(**names, members=len(cluster), quota_bytes=QUOTA, memory_bytes=memory_bytes)
            version = subprocess.check_output([tool("etcd"), "--version"], text=True).split()[2]
            flags |= serving_flags(config, address, version)
            environment |= go_settings(cpu_units, memory_bytes)
        line = [tool("etcd"), *(f"--{flag}={value}" for flag, value in flags.items())]
        line = self._network.attach(address, line)
        self.callback(self._network.detach, address)
        self.processes[address] = self.enter_context(
            subprocess.Popen(self.limited(address, line), env=environment, stderr=subprocess.DEVNULL)
        )
        self.callback(self.processes[address].kill)

    def start_all(self):
        for address in self.addresses:
            self.start(address, self.addresses)
        self.leader()
        return self

    def restore(self, snapshot):
        """Restores a snapshot with `etcdutl`, as etcd's manual describes, and starts the only member."""
        (address,) = self.addresses
        peer = url(address, PEER_PORT)
        flags = [f"--name={address}", f"--initial-cluster={address}={peer}"]
        flags += [f"--initial-advertise-peer-urls={peer}", f"--data-dir={self.folder / address}"]
        line = [tool("etcdutl"), "snapshot", "restore", snapshot, *flags]
        subprocess.run(self.limited(address, line), check=True, capture_output=True)
        return self.start_all()

    def status(self, address):
        with contextlib.suppress(grpc.RpcError), self.client(address) as client:
            return client.status()

    def leader(self):
        return until(lambda: next((a for a in self.processes if leads(self.status(a))), None), "a leader")

    def etcdctl(self, *arguments):
        endpoint = f"--endpoints={url(self.addresses[0], CLIENT_PORT)}"
        return subprocess.check_output([tool("etcdctl"), *self.tls_flags(), endpoint, *arguments], text=True)
