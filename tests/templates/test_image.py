"""A new image hash replaces every member, so it must follow the agent's own files and nothing else."""

import shutil

import pytest
from aws_cdk import Stack

from etcd_agent import image
from tests.support.synth import new_app


@pytest.fixture
def hash_with(tmp_path_factory, monkeypatch):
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
