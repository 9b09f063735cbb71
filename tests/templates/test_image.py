"""Tests what goes into the container images and their asset hashes.

A new hash of the agent's image replaces every member, so unrelated files must not change that hash.
"""

import json
import shutil
import stat

import pytest
from aws_cdk import Stack

from contiv_etcd.image import ProxyImage
from etcd_agent.image import ImageSource
from etcd_agent.resources import image
from etcd_fargate import CredentialsImage
from tests.etcd.bed.image import base_images, copy_files, strictly_staged
from tests.support.synth import assemble, new_app

PYTHON, ETCD = "docker/library/python:3.11-slim-bookworm", "etcd-development/etcd:v3.6.14"


@pytest.fixture
def hash_with(tmp_path_factory, monkeypatch):
    """Returns a function that gives the agent image's hash after writing the file `changed` in a copy."""
    original = shutil.copytree(image.RUNTIME, tmp_path_factory.mktemp("original") / "runtime")

    def build(changed=None, version="3.5.33"):
        folder = shutil.copytree(original, tmp_path_factory.mktemp("copy") / "runtime")
        if changed:
            (folder / changed).parent.mkdir(exist_ok=True)
            (folder / changed).write_text("changed")
        monkeypatch.setattr(image, "RUNTIME", folder)
        return image.AgentImage(
            Stack(new_app()), "Image", etcd_version=version, architecture="amd64"
        ).asset_hash

    return build


def test_caches_and_stray_files_do_not_change_the_hash(hash_with):
    strays = ["__pycache__/new.cpython-312.pyc", ".DS_Store", "NOTES.md", "config.py~"]
    strays += ["vault/__pycache__/new.cpython-312.pyc", "etcd/api/rpc.proto", "empty/NOTES.md"]
    assert {hash_with(name) for name in strays} == {hash_with()}


def test_code_pins_and_the_etcd_version_do(hash_with):
    names = ["config.py", "vault/record.py", "etcd/api/rpc_pb2.py", "requirements.txt", "Dockerfile"]
    assert len({hash_with(), *map(hash_with, names), hash_with(version="3.6.14")}) == 7


def builds(**source):
    """Returns the folder and build arguments that `cdk deploy` would give Docker for each image, by hash."""
    stack = Stack(new_app(), "images")
    common = {"architecture": "amd64", "source": ImageSource(**source)}
    image.AgentImage(stack, "Agent", etcd_version="3.6.14", **common)
    CredentialsImage(stack, "Sidecar", **common)
    ProxyImage(stack, "Proxy", **common)
    folder = assemble(stack.node.root).folder
    assets = json.loads((folder / "images.assets.json").read_text())["dockerImages"].values()
    assert len(assets) == 3
    return {
        target["imageTag"]: (folder / each["source"]["directory"], each["source"].get("dockerBuildArgs", {}))
        for each in assets
        for target in each["destinations"].values()
    }


@pytest.mark.parametrize(
    ("mirror", "expected"),
    [
        (None, {f"public.ecr.aws/{PYTHON}", f"gcr.io/{ETCD}"}),
        ("mirror.test:5000/ours", {f"mirror.test:5000/ours/{PYTHON}", f"mirror.test:5000/ours/{ETCD}"}),
    ],
)
def test_a_mirror_replaces_the_registry_of_every_base(mirror, expected):
    assert {base for build in builds(mirror=mirror).values() for base in base_images(*build)} == expected


def test_each_revision_gives_every_image_a_new_hash_and_the_same_revision_keeps_it():
    assert len({*builds(), *builds(revision="1"), *builds(revision="2"), *builds(revision="2")}) == 9


def test_a_revision_reaches_the_first_step_of_every_build_but_its_text_does_not():
    for context, arguments in builds(revision='$(reboot) "--pull"\n').values():
        assert arguments["REVISION"].isalnum()
        (dockerfile,) = context.rglob("Dockerfile")
        last_stage = dockerfile.read_text().rpartition("\nFROM ")[2].splitlines()[1:]
        declaration, step, *_ = (line for line in last_stage if not line.startswith("#"))
        assert declaration == "ARG REVISION"
        assert step.startswith("RUN ") and "$REVISION" in step


def test_any_user_can_read_every_images_files_whatever_umask_they_were_staged_under():
    for context, _ in builds().values():
        paths = list(copy_files(strictly_staged(context)).rglob("*"))
        assert {".py", ".pyc"} <= {path.suffix for path in paths}
        modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}
        assert modes == {(True, 0o755), (False, 0o644)}
