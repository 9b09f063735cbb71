"""Builds settings for tests, and collects the errors in invalid ones."""

import copy

import pytest

from platform_app.settings.loading import load
from platform_app.settings.problems import SettingsError


def problems(context):
    with pytest.raises(SettingsError) as error:
        load(context)
    return error.value.problems


def nested(*layers):
    """Returns nested settings from dicts with dotted keys, such as {"etcd.members": 3}. Later dicts win."""
    settings = {}
    for key, value in (item for layer in layers for item in layer.items()):
        *steps, last = key.replace("<name>", "sample").replace("[]", ".0").split(".")
        parent = settings
        for step in steps:
            parent = parent[0] if step == "0" else parent.setdefault(step, {})
        parent[last] = copy.deepcopy(value)
    return settings
