"""Synthesizes the app in this process, with every check except CDK's slow template validator."""

import atexit
import functools
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from aws_cdk import App

from etcd_agent.common.tokens import plain_text
from platform_app.app import FEATURE_FLAGS, build
from platform_app.settings import Settings
from platform_app.settings.loading import load
from tests.support.tools import ROOT

ETCD_ONLY = {"eks": {"enabled": False}, "contiv": {"enabled": False}}


@dataclass(frozen=True)
class Assembly:
    app: App
    folder: Path
    templates: dict
    """The templates, by the last word of their stack's name, such as "etcd".

    Tests share these dicts through a cache, so they must not modify them.
    """


def new_app(context=None):
    folder = tempfile.mkdtemp(prefix="cdk.out-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return App(
        outdir=folder,
        context=FEATURE_FLAGS | (context or {}),
        builtin_cloud_formation_validation=False,
        confirm_validation_plugins_do_not_mutate=False,
        stack_traces=False,
    )


def assemble(app):
    """Synthesizes the app and returns its assembly. Raises if a validation fails."""
    folder = Path(app.synth().directory)
    templates = {
        path.name.removesuffix(".template.json").rpartition("-")[2]: json.loads(path.read_text())
        for path in folder.glob("*.template.json")
    }
    return Assembly(app, folder, templates)


def synthesize(settings=None):
    return _synthesize(json.dumps(settings or {}, sort_keys=True))


@functools.cache
def _synthesize(settings):
    app = new_app()
    # Treat text that looks like a CDK token as plain text, as the app does for a settings file.
    with plain_text():
        checked = Settings.model_validate(json.loads(settings))
    build(app, checked)
    return assemble(app)


def warnings(assembly):
    """Returns the ids of the warnings that synth gave."""
    metadata = "".join(path.read_text() for path in assembly.folder.glob("*.metadata.json"))
    return set(re.findall(r"\[ack: ([^]]+)\]", metadata))


def example(name):
    """Returns the settings in examples/<name>.yaml."""
    settings = load({"settings": ROOT / "examples" / f"{name}.yaml"})
    return settings.model_dump(mode="json", exclude_unset=True)


def resources(template, kind):
    """Returns the properties of each resource of the type `kind`, by logical id."""
    return {
        name: resource.get("Properties", {})
        for name, resource in template["Resources"].items()
        if resource["Type"] == kind
    }


def only(template, kind):
    (properties,) = resources(template, kind).values()
    return properties
