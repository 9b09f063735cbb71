"""Runs the manual's settings files and Python."""

import sys

import pytest
import yaml
from aws_cdk import Environment, Stack
from aws_cdk import aws_ec2 as ec2

from platform_app.app import build
from platform_app.settings.loading import load
from tests.deploy.cli import cdk
from tests.support.manual import PAGES, blocks, settings_files
from tests.support.synth import ETCD_ONLY, assemble, new_app
from tests.support.tools import ROOT

PARTS = {"etcd", "eks", "contiv"}
SETTINGS = {
    f"{page.stem}-{number}": text for page in PAGES for number, text in enumerate(settings_files(page), 1)
}
PYTHON = {page: [text for _, text in blocks(page, "python")] for page in PAGES}
# A block that calls `main` is a whole app.py. The others are fragments, which a page may build on in turn.
APPS = {page: [text for text in texts if "\nmain(" in text] for page, texts in PYTHON.items()}
FRAGMENTS = {page: [text for text in texts if text not in APPS[page]] for page, texts in PYTHON.items()}


def pages_with(code):
    return [pytest.param(page, id=page.stem) for page in PAGES if code[page]]


def saved(folder, text):
    path = folder / "settings.yaml"
    path.write_text(text)
    return {"settings": str(path)}


def last_settings(page):
    """Returns the last settings that the page shows, on which the page's Python relies."""
    files = settings_files(page)
    return files[-1] if files else "name: platform"


def unmentioned_parts_off(text):
    """Returns the context that turns off the parts that a file does not mention, which saves time.

    A file that mentions no part, such as one that only chooses a network, keeps them all.
    """
    mentioned = PARTS & yaml.safe_load(text).keys()
    if not mentioned:
        return {}
    if "contiv" in mentioned:
        mentioned.add("eks")  # Contiv's etcd runs on EKS.
    return {f"{part}.enabled": "false" for part in PARTS - mentioned}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_settings_block_is_a_valid_file(name, tmp_path):
    settings = load(saved(tmp_path, SETTINGS[name]))
    assert settings.model_fields_set == yaml.safe_load(SETTINGS[name]).keys()


@pytest.mark.drill
@pytest.mark.parametrize("name", SETTINGS)
def test_each_settings_block_synthesizes(name, tmp_path):
    app = new_app()
    build(app, load(saved(tmp_path, SETTINGS[name]) | unmentioned_parts_off(SETTINGS[name])))
    assert assemble(app).templates.keys() > {"guard"}


@pytest.mark.drill
@pytest.mark.parametrize("page", pages_with(APPS))
def test_each_whole_app_synthesizes_and_adds_its_stack(page, tmp_path):
    saved(tmp_path, last_settings(page))
    for program in APPS[page]:
        (tmp_path / "app.py").write_text(program)
        arguments = [
            "--app",
            f"{sys.executable} app.py",
            "-c",
            "eks.enabled=false",
            "-c",
            "contiv.enabled=false",
        ]
        cdk("synth", *arguments, folder=tmp_path, environment={"PYTHONPATH": str(ROOT)})
        assert len(list(tmp_path.glob("cdk.out/*.template.json"))) > len(["guard", "network", "etcd"])


@pytest.mark.parametrize("page", pages_with(FRAGMENTS))
def test_a_pages_fragments_run_in_order_and_synthesize(page, tmp_path):
    """The fragments may use the reader's own `app`, `stack` and `vpc`, and the platform's `platform`."""
    app, platform_app = new_app(), new_app()
    stack = Stack(app, "own", env=Environment(account="111122223333", region="eu-west-1"))
    names = {"app": app, "stack": stack, "vpc": ec2.Vpc(stack, "Vpc")}
    if any("platform." in fragment for fragment in FRAGMENTS[page]):
        names["platform"] = build(platform_app, load(saved(tmp_path, last_settings(page)) | ETCD_ONLY))
    constructs_before = len(stack.node.find_all())

    for fragment in FRAGMENTS[page]:
        exec(fragment, names)

    assert len(stack.node.find_all()) > constructs_before
    assemble(app)
    assemble(platform_app)
