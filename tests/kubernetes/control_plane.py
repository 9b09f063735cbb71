"""Runs a real Kubernetes control plane without nodes.

The control plane is etcd and the API server, and optionally the controller manager and the scheduler.
"""

import contextlib
import datetime
import functools
import ipaddress
import json
import secrets
import ssl
import subprocess

import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.tools import tool
from tests.support.waiting import free_port, until


class KubectlError(AssertionError):
    """A kubectl command failed. The message is what kubectl printed."""


class ControlPlane:
    """An administrator's access to the API server that `control_plane()` started."""

    def __init__(self, folder, url, prefix):
        self.folder, self.url, self._prefix = folder, url, prefix
        self.ca_file = folder / "server.crt"
        self.token = secrets.token_hex(16)
        """The bearer token of a cluster administrator."""
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig", self.token)
        self.processes = {}

    def write_kubeconfig(self, path, token):
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def kubectl(self, *arguments, objects=None):
        """Runs kubectl and returns its output, or raises KubectlError. `objects` are piped to `-f -`."""
        command = [*self._prefix, tool("kubectl"), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--cache-dir={self.folder / 'cache'}", *arguments, *(["-f", "-"] if objects else [])]
        text = "".join(map(json.dumps, objects or []))
        result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=300)
        if result.returncode:
            raise KubectlError(result.stderr or result.stdout)
        return result.stdout

    def apply(self, *objects):
        return self.kubectl("apply", "--validate=strict", objects=objects)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def request(self, method, path, body=None, *, tolerate=()):
        """Calls the API directly, which takes far less CPU than kubectl, and returns the JSON reply.

        An error status fails the test unless it is listed in `tolerate`.
        """
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        reply = self._connections.request(method, self.url + path, json=body, headers=headers)
        assert reply.status < 300 or reply.status in tolerate, f"{method} {path}: {reply.data}"
        return reply.json()

    @functools.cached_property
    def _connections(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca_file)
        return urllib3.PoolManager(ssl_context=context, maxsize=4, timeout=60)

    def succeeds(self, *arguments):
        """Runs kubectl and returns whether the command succeeded."""
        with contextlib.suppress(KubectlError):
            self.kubectl(*arguments)
            return True
        return False


@contextlib.contextmanager
def control_plane(
    folder, *, controllers=False, address="127.0.0.1", prefix=(), service_cidr="172.20.0.0/16", storage=None
):
    """Starts a control plane, and yields its `ControlPlane` once the API server is ready.

    `controllers` also starts the controller manager and the scheduler. `prefix`, such as ("ip", "netns",
    "exec", name), is put before every command, including kubectl. To use an etcd that is already running,
    pass the API server's flags for that etcd as `storage`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    plane = ControlPlane(folder, f"https://{address}:{port}", list(prefix))
    key, tokens = folder / "server.key", folder / "tokens.csv"
    _write_certificate(plane.ca_file, key, address)
    tokens.write_text(f"{plane.token},admin,admin,system:masters\n")
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    programs = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "unsafe-no-fsync": "true",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": address,
            "advertise-address": address,
            "secure-port": port,
            # The endpoint reconciler would refuse to advertise a loopback address.
            "endpoint-reconciler-type": "none",
            "tls-cert-file": plane.ca_file,
            "tls-private-key-file": key,
            "token-auth-file": tokens,
            "authorization-mode": "Node,RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": service_cidr,
            "allow-privileged": "true",
        },
    }
    client = {"kubeconfig": plane.kubeconfig, "leader-elect": "false", "secure-port": 0}
    if storage:
        del programs["etcd"]
        programs["kube-apiserver"] |= storage
    processes = plane.processes

    with contextlib.ExitStack() as cleanup:

        def start(name, flags):
            log = cleanup.enter_context((folder / f"{name}.log").open("w"))
            command = [*prefix, tool(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            processes[name] = cleanup.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            cleanup.callback(processes[name].kill)

        def answers(*arguments):
            """Returns whether a kubectl command succeeds. Fails at once if a server has exited."""
            for name, process in processes.items():
                assert process.poll() is None, (folder / f"{name}.log").read_text()[-2000:]
            return plane.succeeds(*arguments)

        for name, flags in programs.items():
            start(name, flags)
        until(lambda: answers("get", "--raw=/readyz"), "the API server")
        until(lambda: answers("get", "namespace", "default", "kube-system"), "the first namespaces")
        if controllers:
            accounts = {"service-account-private-key-file": key, "root-ca-file": plane.ca_file}
            start("kube-controller-manager", client | accounts)
            start("kube-scheduler", client)
            until(lambda: answers("get", "serviceaccount", "default", "-n", "kube-system"), "the controllers")
        yield plane


def _write_certificate(certificate_file, key_file, address):
    """Writes the API server's key and its self-signed certificate, which clients also use as their CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=kube-apiserver")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
