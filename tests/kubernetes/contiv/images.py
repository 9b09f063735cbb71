"""Builds a stack's container images from the real Dockerfiles, without a registry.

The base images are assembled locally, from Debian's packages and the tests' etcd.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

from tests.etcd.bed.image import base_images, strictly_staged
from tests.support.intrinsics import ACCOUNT, REGION, resolve
from tests.support.tools import TOOLS, tool
from tests.support.waiting import until

# The cache is kept between runs, so that only changed layers are rebuilt.
CACHE = TOOLS / "images"
PAUSE = "localhost/pause:latest"


def buildah(*arguments):
    # Run buildah in its own mount namespace, because the overlay driver leaves a mount behind.
    storage = ["--root", CACHE / "storage", "--runroot", CACHE / "run", "--storage-driver", "overlay"]
    return run("unshare", "--mount", tool("buildah"), *storage, *arguments)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result.stdout.strip()


def assemble(name, sources, destination, *configuration):
    """Builds the image `name` from scratch, by adding `sources` at `destination`."""
    container = buildah("from", "scratch")
    buildah("add", container, *sources, destination)
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", *configuration, container)
    buildah("commit", "--rm", "--timestamp", "0", container, name)


def debian_with_python():
    """Returns an archive of a root file system that stands in for the official Python image.

    Like that image, it has Debian 12, Python 3.11 as `python`, and a pip that may install system-wide.
    """
    archive = CACHE / "python.tar"
    if not archive.exists():
        draft = CACHE / "draft.tar"
        run(
            tool("mmdebstrap"),
            "--variant=apt",
            "--include=python3-pip,python-is-python3",
            '--customize-hook=rm "$1"/usr/lib/python3.11/EXTERNALLY-MANAGED',
            "bookworm",
            draft,
        )
        draft.rename(archive)
    return archive


def build_assets(manifest, folder):
    """Builds each image in a stack's asset manifest, and returns archives of them and of the pause image.

    Each image has the ECR name that the templates use, so the kubelets never need to pull it.
    """
    CACHE.mkdir(parents=True, exist_ok=True)
    assemble(PAUSE, [Path(tool("catatonit")).resolve()], "/pause", "--entrypoint", '["/pause", "-P"]')
    assemble("localhost/python", [debian_with_python()], "/")
    assemble("localhost/etcd", [tool(name) for name in ("etcd", "etcdctl", "etcdutl")], "/usr/local/bin/")
    names = {PAUSE: PAUSE}
    for number, asset in enumerate(json.loads(manifest.read_text())["dockerImages"].values()):
        context = strictly_staged(manifest.parent / asset["source"]["directory"])
        arguments = asset["source"].get("dockerBuildArgs", {})
        for reference in base_images(context, arguments):
            buildah("tag", "localhost/" + re.search(r"/(\w+):", reference)[1], reference)
        buildah(
            *("build", "--isolation=chroot", "--pull=never", "--layers", f"--tag=localhost/asset-{number}"),
            "--volume=/etc/ssl/certs:/etc/ssl/certs:ro",
            *(f"--build-arg={name}={value}" for name, value in arguments.items()),
            context,
        )
        (target,) = asset["destinations"].values()
        uri = f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com/{target['repositoryName']}:{target['imageTag']}"
        names[f"localhost/asset-{number}"] = resolve({"Fn::Sub": uri}, None)
    buildah("rmi", "--prune")
    archives = [folder / f"image-{number}.tar" for number in range(len(names))]
    for archive, (local, name) in zip(archives, names.items(), strict=True):
        buildah("push", local, f"docker-archive:{archive}:{name}")
    return archives


def unpack(archives, folder):
    """Imports the archives into a new containerd root folder and returns the folder, which nodes clone."""
    root, socket, configuration = folder / "containerd", folder / "c.sock", folder / "containerd.toml"
    configuration.write_text(
        'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
    )
    options = ["--config", configuration, "--root", root, "--state", folder / "state", "--address", socket]
    with subprocess.Popen([tool("containerd"), *options], stderr=subprocess.DEVNULL) as containerd:
        try:
            until(socket.exists, "containerd")
            for archive in archives:
                run(tool("ctr"), "--address", socket, "--namespace", "k8s.io", "images", "import", archive)
                archive.unlink()
        finally:
            containerd.terminate()
    return root


def clone(root, destination):
    """Copies a containerd root folder for one node.

    The layers' files are hard links, because nothing writes to them. The databases are real copies, because
    each node's containerd changes them.
    """
    run("cp", "--archive", "--link", root, destination)
    for database in root.glob("*/*.db"):
        copy = destination / database.relative_to(root)
        copy.unlink()
        shutil.copy(database, copy)
