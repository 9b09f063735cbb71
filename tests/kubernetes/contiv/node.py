"""A Kubernetes node for the drills: a real kubelet and containerd in their own Linux namespaces."""

import email
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.kubernetes.contiv import images, network
from tests.support.tools import tool

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "failSwapOn": False,
    # Never delete images to free disk space, because there is no registry to pull them from again.
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
}
NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup"]


def own_cgroup():
    """Returns this process's cgroup v2 folder. Nodes' cgroups go inside it, so its limits cover them."""
    mount = images.run("findmnt", "--types=cgroup2", "--noheadings", "--first-only", "--output=TARGET")
    return Path(mount + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())


def script_of(user_data):
    """Returns the shell script in a launch template's MIME user data."""
    (part,) = email.message_from_string(user_data).get_payload()
    assert part.get_content_type() == "text/x-shellscript"
    return part.get_payload()


class Node:
    """One node, whose first process is node.sh. The node waits until `boot` is called."""

    def __init__(self, folder, *, address, image_store, kubeconfig, labels, taints=(), script=""):
        self.folder, self.name, self.address = folder, folder.name, address
        self.zone = labels["topology.kubernetes.io/zone"]
        (folder / "lib").mkdir(parents=True)
        images.clone(image_store, folder / "lib/containerd")
        (folder / "user-data.sh").write_text(script)
        (folder / "kubelet.json").write_text(json.dumps(KUBELET | {"registerWithTaints": list(taints)}))
        kubelet = [
            tool("kubelet"),
            "--config=kubelet.json",
            f"--kubeconfig={kubeconfig}",
            f"--node-ip={address}",
        ]
        kubelet.append("--node-labels=" + ",".join(f"{key}={value}" for key, value in labels.items()))

        self.cgroup = own_cgroup() / f"contiv-{os.getpid()}-{self.name}"
        self.cgroup.mkdir()
        # `--pdeathsig` and `--kill-child` kill the node when the test's process ends, even by a crash.
        command = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.cgroup]
        command += ["setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--kill-child", "--mount-proc"]
        command += ["bash", Path(__file__).with_name("node.sh"), folder, self.name, *kubelet]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def boot(self):
        """Connects the node to the bridge, and lets it run its user data, containerd and the kubelet."""
        assert (said := self.process.stdout.readline()) == "isolated\n", said
        self.link = network.plug(self.process.pid, self.address)
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def network(self):
        """Returns a context manager in which the calling thread is on this node's network."""
        return network.inside(self.process.pid)

    def connect(self, connected):
        """Attaches the node to the bridge, or detaches it to simulate a network partition."""
        network.ip(f"link set {self.link} {'master bridge' if connected else 'nomaster'}")

    def power_off(self):
        """Kills the node's PID 1, which ends all its other processes and mounts, and removes its cgroups."""
        if self.process.poll() is None:
            pid = self.process.pid
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
            self.process.communicate()
        for group, _, _ in os.walk(self.cgroup, topdown=False):
            Path(group).rmdir()

    def logs(self, container):
        paths = sorted(
            self.folder.glob(f"log/pods/*/{container}/*.log"), key=lambda path: path.stat().st_mtime
        )
        return "".join(path.read_text() for path in paths)
