"""Tests that the package works when it is installed outside the checkout, from a wheel or from Git."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.cli import APP, cdk
from tests.support.tools import ROOT

pytestmark = pytest.mark.drill
UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]


def run(*command, folder):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def built(folder):
    """Returns the synthesized templates, and the files in each image's build context."""
    out = folder / "cdk.out"
    contexts = {
        image["source"]["directory"]
        for path in out.glob("*.assets.json")
        for image in json.loads(path.read_text())["dockerImages"].values()
    }
    return (
        {path.name: json.loads(path.read_text()) for path in out.glob("*.template.json")},
        {name: contents(out / name) for name in contexts},
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Returns a new Git repository with a copy of the working tree.

    A comment is appended to a page of the manual and to some stack code, to show that such edits change no
    template and no image.
    """
    folder = tmp_path_factory.mktemp("source")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", folder=ROOT
    ).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for name in (
        "docs/settings.md",
        "platform_app/stacks.py",
        "etcd_agent/resources/backing.py",
        "contiv_etcd/store.py",
    ):
        with (folder / name).open("a") as file:
            file.write("# Edited.\n")
    run("git", "init", "--quiet", folder=folder)
    run("git", "add", ".", folder=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "Copy",
        folder=folder,
    )
    return folder


@pytest.fixture(scope="module")
def from_checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    cdk("synth", "--app", APP, folder=folder)
    return built(folder)


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_builds_the_same_stacks_and_images(kind, source, from_checkout, tmp_path):
    if kind == "wheel":
        run(*UV, "build", "--out-dir", tmp_path, folder=source)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{source.as_uri()}"
    venv, empty = tmp_path / "venv", tmp_path / "empty"
    empty.mkdir()
    run(*UV, "venv", "--python", sys.executable, venv, folder=tmp_path)
    run(*UV, "pip", "install", "--python", venv, "-c", ROOT / "requirements.txt", package, folder=tmp_path)

    cdk("synth", "--app", "etcd-eks-platform app", folder=empty, programs=venv / "bin")

    templates, images = built(empty)
    assert len(templates) == 5
    assert templates == from_checkout[0]
    assert images == from_checkout[1]
    runtime = contents(source / "etcd_agent/runtime")
    assert {
        path: runtime[path] for path in runtime if path.suffix not in (".pyi", ".proto")
    } in images.values()
