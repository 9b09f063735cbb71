"""A test bed that runs the real proxy in front of etcd members, without agents or Kubernetes.

Each member has its own loopback address and requires mutual TLS.
"""

import contextlib
import http.client
import ipaddress
import json
import os
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

from cryptography import x509

from contiv_etcd.proxy.config import ProxyConfig
from etcd_agent.runtime.config import DAY
from etcd_agent.runtime.tls import authority
from tests.kubernetes.contiv.client import Client
from tests.support.aws import emulator
from tests.support.tools import ROOT, tool
from tests.support.waiting import free_port, until

SERVER_NAME = "contiv-etcd"
# Runs the proxy's real entry point, but reads the members' addresses from a file instead of from Kubernetes.
SUPERVISOR = """
import json, pathlib, time
from contiv_etcd.proxy import sources

def members(path):
    while True:
        yield json.loads(pathlib.Path(path).read_text())
        time.sleep(0.1)

sources.members = members
import contiv_etcd.proxy.__main__
"""


class Authority:
    """A certificate authority for the bed."""

    def __init__(self):
        self._issuer = authority.Authority.create(authority.new_key(), "bed")

    def issue(self, name, address="127.0.0.1"):
        """Returns new credentials in the format of the proxy's secret."""
        key = authority.new_key()
        addresses = (x509.IPAddress(ipaddress.ip_address(each)) for each in {address, "127.0.0.1"})
        return {
            "ca": authority.pem(self._issuer.certificate).decode(),
            "cert": self._issuer.issue(name, key, DAY, [x509.DNSName(name), *addresses]).decode(),
            "key": authority.key_pem(key).decode(),
        }


class ProxyBed:
    def __init__(self, folder, aws, stack):
        self.folder, self.aws, self.stack = folder, aws, stack
        self.authority = Authority()
        self.port, self.peer_port = free_port(), free_port()
        self.members = {}
        self.secrets = aws.client("secretsmanager")
        self.secret = self.secrets.create_secret(Name="proxy")["ARN"]
        files = self.files("admin", self.authority.issue("admin"))
        self.etcdctl_flags = [f"--cacert={files['ca']}", f"--cert={files['cert']}", f"--key={files['key']}"]
        self.context = ssl.create_default_context(cafile=files["ca"])
        self.context.load_cert_chain(files["cert"], files["key"])

    def files(self, name, credentials):
        paths = {part: self.folder / f"{name}.{part}" for part in credentials}
        for part, path in paths.items():
            path.write_text(credentials[part])
        return paths

    def spawn(self, name, command, **options):
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self.stack.enter_context(process)
        return process

    def start_member(self, address, cluster, state="new", name=SERVER_NAME):
        """Starts etcd on `address`, which is also the member's name. `name` goes into its certificate."""
        files = self.files(address, self.authority.issue(name, address))
        client, peer = (f"https://{address}:{port}" for port in (self.port, self.peer_port))
        flags = {
            "name": address,
            "data-dir": self.folder / address,
            "enable-v2": "true",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": ",".join(f"{member}=https://{member}:{self.peer_port}" for member in cluster),
            "initial-cluster-state": state,
        }
        for side in "", "peer-":
            flags[f"{side}client-cert-auth"] = "true"
            flags[f"{side}trusted-ca-file"] = files["ca"]
            flags[f"{side}cert-file"] = files["cert"]
            flags[f"{side}key-file"] = files["key"]
        process = self.spawn(address, [tool("etcd"), *(f"--{flag}={value}" for flag, value in flags.items())])
        self.stack.callback(process.kill)
        self.members[address] = process

    def start_proxy(self):
        (self.folder / "proxy").mkdir(exist_ok=True)
        config = ProxyConfig(
            port=self.port,
            node_selector=str(self.folder / "members.json"),
            server_name=SERVER_NAME,
            secret=self.secret,
            secret_seconds=1,
            state_dir=str(self.folder / "proxy"),
        )
        paths = {"PATH": f"{Path(tool('haproxy')).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        environment = paths | self.aws.environment() | config.environment()
        self.proxy = self.spawn("proxy", [sys.executable, "-c", SUPERVISOR], env=environment)
        self.stack.callback(self.proxy.terminate)

    def proxy_log(self):
        return (self.folder / "proxy.log").read_text()

    def announce(self, addresses):
        """Tells the proxy that the members are at these addresses."""
        draft = self.folder / "members.new"
        draft.write_text(json.dumps(addresses))
        draft.replace(self.folder / "members.json")

    def publish(self, credentials):
        """Stores credentials in the secret that the proxy reads."""
        self.secrets.put_secret_value(SecretId=self.secret, SecretString=json.dumps(credentials))

    def ask(self, address, path, method="GET"):
        """Sends a v2 request straight to a member, and returns the answer, or {} if the request failed."""
        request = urllib.request.Request(f"https://{address}:{self.port}/v2/{path}", method=method)
        with (
            contextlib.suppress(OSError),
            urllib.request.urlopen(request, timeout=15, context=self.context) as answer,
        ):
            return json.load(answer)
        return {}

    @contextlib.contextmanager
    def direct(self, address):
        """Yields a client that connects straight to the member, bypassing the proxy."""
        client = Client(self.port)
        client.connection = http.client.HTTPSConnection(address, self.port, timeout=15, context=self.context)
        with contextlib.closing(client.connection):
            yield client

    def state(self, address):
        """Returns the member's Raft state, such as StateLeader, or None if the member does not answer."""
        return self.ask(address, "stats/self").get("state")

    def watchers(self, *addresses):
        """Returns the total number of open v2 watches on these members."""
        return sum(self.ask(address, "stats/store").get("watchers", 0) for address in addresses)

    def leader(self):
        return until(lambda: [a for a in self.members if self.state(a) == "StateLeader"], "a leader")[0]

    def etcdctl(self, *arguments):
        """Runs etcdctl against the leader, and returns whether the command succeeded."""
        command = [tool("etcdctl"), f"--endpoints=https://{self.leader()}:{self.port}", *self.etcdctl_flags]
        return subprocess.run([*command, *arguments], capture_output=True).returncode == 0

    def client_of(self, address, timeout=60):
        """Returns a client of the proxy whose connection the proxy has routed to the member at `address`."""
        return until(lambda: (client := Client(self.port, timeout)).member() == address and client, address)

    def reaches(self, *addresses):
        """Waits until new connections reach exactly these members. Pass None to wait until all fail."""
        until(lambda: self.reached() == set(addresses), self.proxy_log)

    def route(self, *addresses):
        """Announces only these members, and waits until the proxy uses exactly them."""
        self.announce(addresses)
        self.reaches(*addresses or [None])

    def reached(self):
        """Returns the members that twelve new connections reach. The set holds None if a request failed."""
        return {Client(self.port).member() for _ in range(12)}


@contextlib.contextmanager
def proxy_bed(folder, addresses):
    """Starts a member on each address and the proxy, and yields the bed once the proxy reaches them all."""
    with emulator(folder) as aws, contextlib.ExitStack() as stack:
        bed = ProxyBed(folder, aws, stack)
        for address in addresses:
            bed.start_member(address, addresses)
        bed.announce(addresses)
        bed.start_proxy()
        until(lambda: "cannot read the credentials" in bed.proxy_log(), bed.proxy_log)
        bed.publish(bed.authority.issue("proxy"))
        bed.reaches(*addresses)
        yield bed
