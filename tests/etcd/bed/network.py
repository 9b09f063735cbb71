"""The networks that give tasks their addresses: `Vpc` when tests run as root, and otherwise `Loopback`."""

import contextlib
import itertools
import os
import random
import subprocess
from pathlib import Path

from tests.support import namespaces
from tests.support.tools import tool

_subnets = itertools.cycle(range(1, 250))


def loopback_prefix():
    return f"127.{random.randrange(1, 255)}.{random.randrange(256)}"


def ip(*commands):
    subprocess.run([tool("ip"), "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


class Loopback:
    """A network of loopback addresses, which needs no root but simulates less than `Vpc`.

    It has no DNS and no partitions. A dead task's address refuses connections, where a VPC drops the packets.
    """

    router = "127.0.0.1"

    def __init__(self):
        self.prefix = loopback_prefix()

    def attach(self, address, command):
        return command

    def detach(self, address):
        pass

    def close(self):
        pass


class Vpc:
    """A routed network in which each task has its own network namespace.

    The caller's namespace is the router. The test's clients and the stand-ins for AWS run there too.
    """

    def __init__(self, folder):
        self._number, self._folder = next(_subnets), folder
        self.prefix, self.router = f"10.{self._number}.0", f"10.255.{self._number}.1"
        self._namespaces, self._cut_off = {}, set()
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        # Packets for an address that no task has are routed to this link, which silently drops them.
        self._void = void = f"void{self._number}"
        ip(
            f"link add {void} type veth peer name {void}end",
            f"link set {void} address 02:00:00:00:00:01 arp off up",
            f"link set {void}end up",
            f"address add {self.router}/32 dev {void}",
            f"route add {self.prefix}.0/24 dev {void} src {self.router}",
        )

    def attach(self, address, command):
        """Creates a namespace with this address, and returns a command line that runs `command` in it."""
        namespace = self._namespaces[address] = namespaces.create()
        path, link = f"/proc/{os.getpid()}/fd/{namespace.fileno()}", self._link(address)
        ip(
            f"link add {link} type veth peer name eth0 netns {path}",
            f"link set {link} up",
            f"route add {address}/32 dev {link} src {self.router}",
        )
        with namespaces.entered(namespace):
            ip(
                "link set lo up",
                "link set eth0 up",
                f"address add {address}/32 dev eth0",
                f"route add default via {self.router} dev eth0 onlink",
            )
        return [tool("nsenter"), f"--net={path}", *self.command(command)]

    def detach(self, address):
        """Unplugs the address. Its peers receive nothing more from it, not even a TCP reset."""
        if namespace := self._namespaces.pop(address, None):
            ip(f"link delete {self._link(address)}")
            namespace.close()
            self.heal(address)

    def command(self, command, resolver=None):
        """Returns a command line that runs `command` with `resolver` or the bed's DNS as its name server."""
        resolver = resolver or self.router
        files = self._folder / f"resolver-{resolver}"
        with contextlib.suppress(FileExistsError):
            files.mkdir()
            (files / "resolv.conf").write_text(f"nameserver {resolver}\n")
            (files / "nsswitch.conf").write_text("hosts: files dns\npasswd: files\ngroup: files\n")
            for file in files.iterdir():
                # The agent reads these files as the container's user, so the umask must not restrict them.
                file.chmod(0o644)
        mounts = (
            f'{tool("mount")} --bind "$0/{name}" /etc/{name}' for name in ("resolv.conf", "nsswitch.conf")
        )
        return [
            tool("unshare"),
            "--mount",
            tool("sh"),
            "-c",
            " && ".join([*mounts, 'exec "$@"']),
            files,
            *command,
        ]

    def cut_off(self, address):
        """Partitions the address from the other tasks until `heal`. AWS and clients remain reachable."""
        if address not in self._cut_off:
            self._cut_off.add(address)
            ip(*self._partition("add", address))

    def heal(self, address):
        if address in self._cut_off:
            self._cut_off.remove(address)
            ip(*self._partition("delete", address))

    @contextlib.contextmanager
    def blocking(self, address, port):
        """Drops other tasks' packets to this address and port. The task there can still connect to them."""
        rule = f"from {self.prefix}.0/24 to {address} ipproto tcp dport {port} priority 1 blackhole"
        ip(f"rule add {rule}")
        try:
            yield
        finally:
            ip(f"rule delete {rule}")

    def close(self):
        for address in list(self._cut_off):
            self.heal(address)
        ip(f"link delete {self._void}")

    def _partition(self, verb, address):
        tasks = f"{self.prefix}.0/24"
        return [
            f"rule {verb} from {a} to {b} priority 1 blackhole"
            for a, b in ((address, tasks), (tasks, address))
        ]

    def _link(self, address):
        return f"task{self._number}x{address.rpartition('.')[2]}"
