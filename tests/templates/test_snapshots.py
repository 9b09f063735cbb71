"""Compares each stack's default template with its snapshot.

After an intended change, run `make snapshots` and review the diff.
"""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from tests.support.synth import synthesize

FOLDER = Path(__file__).with_name("snapshots")
ASSET_HASH = re.compile("[0-9a-f]{64}")


def readable(value):
    """Rewrites a template for review: references become `${...}`, and JSON inside strings is parsed.

    Asset hashes become `HASH`, so that a change to an asset's code changes no snapshot.
    """
    match value:
        case {"Ref": name}:
            return f"${{{name}}}"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"${{{name}.{attribute}}}"
        case {"Fn::ImportValue": name}:
            return f"${{import {name}}}"
        case {"Fn::Sub": str(text)}:
            return readable(text)
        case {"Fn::Join": [separator, list(parts)]}:
            return readable(separator.join(str(readable(part)) for part in parts))
        case dict():
            return {key: readable(item) for key, item in value.items()}
        case list():
            return [readable(item) for item in value]
        case str():
            text = ASSET_HASH.sub("HASH", value)
            try:
                return {"JSON": json.loads(text)} if text.startswith(('{"', "[{")) else text
            # The text is only part of a JSON document. It is parsed once the enclosing Fn::Join has joined
            # the parts.
            except json.JSONDecodeError:
                return text
    return value


@pytest.mark.parametrize("part", ["network", "etcd", "eks", "contiv"])
def test_the_stack_is_as_reviewed(part):
    template = synthesize().templates[part]
    ours = {key: section for key, section in template.items() if key not in ("Parameters", "Rules")}
    text = yaml.safe_dump(readable(ours), default_flow_style=None, width=200)
    path = FOLDER / f"{part}.yaml"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text)
    assert text.splitlines() == path.read_text().splitlines(), "if this is intended, run `make snapshots`"
