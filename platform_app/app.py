"""The CDK app."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import platform_app.tuned_node  # noqa: F401

# isort: split
from aws_cdk import App

from platform_app.compliance import enforce
from platform_app.settings import Settings
from platform_app.settings.loading import default_file, load
from platform_app.settings.problems import SettingsError
from platform_app.stacks import Platform

# CDK's feature flags are kept in the package, because tests and an installed package do not read cdk.json.
FEATURE_FLAGS = json.loads(Path(__file__).with_name("feature_flags.json").read_text())


def build(app: App, settings: Settings) -> Platform:
    enforce(app, settings.compliance)
    return Platform(app, settings)


def main(*extensions: Callable[[Platform], object]) -> None:
    """Loads the settings, builds the platform and synthesizes the app.

    Each extension is called with the `Platform` and can add stacks, which must pass the same compliance
    checks.
    """
    app = App(context=FEATURE_FLAGS, auto_synth=False)
    # Put the default settings file in the context, so that `source_guard` records the file as if the user
    # had named it with `-c settings=`.
    for key, value in default_file(app.node.get_all_context()).items():
        app.node.set_context(key, value)
    try:
        platform = build(app, load(app.node.get_all_context(), extended=bool(extensions)))
    except SettingsError as error:
        sys.exit(str(error))
    for extend in extensions:
        extend(platform)
    app.synth()
