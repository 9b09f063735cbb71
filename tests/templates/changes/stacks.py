"""Synthesizes the stacks that `cdk deploy --all` would send, as input for the CloudFormation stand-in.

Run as a script, this module records the checked-out release's stacks in releases/:

    python -m tests.templates.changes.stacks <commit>
"""

import functools
import gzip
import json
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from platform_app.settings import Settings
from platform_app.stacks import Platform
from tests.support import vpc
from tests.support.synth import assemble, example, new_app

RELEASES = Path(__file__).with_name("releases")
LOOKUP = vpc.looked_up(vpc.subnets(1, "abcd") + vpc.subnets(5, type="Isolated"))


def stacks(settings):
    """Returns the stacks for these settings, in deployment order. The result is cached: do not change it."""
    return _stacks(json.dumps(settings, sort_keys=True))


@functools.cache
def _stacks(settings):
    app = new_app(LOOKUP)
    Platform(app, Settings.model_validate(json.loads(settings)))  # Skip cdk-nag, which is slow.
    return deployable(app)


def deployable(app):
    """Synthesizes an app, and returns its stacks in deployment order for `CloudFormation.deploy`."""
    folder = assemble(app).folder
    artifacts = json.loads((folder / "manifest.json").read_text())["artifacts"]
    order = TopologicalSorter({name: each.get("dependencies", []) for name, each in artifacts.items()})
    return [
        {
            "name": name,
            "environment": artifacts[name]["environment"],
            "tags": properties.get("tags", {}),
            "protected": properties.get("terminationProtection", False),
            "template": json.loads((folder / properties["templateFile"]).read_text()),
        }
        for name in order.static_order()
        if "templateFile" in (properties := artifacts[name].get("properties", {}))
    ]


def released(path):
    """Returns the deployments in a recorded release's file by name, each with its settings and its stacks."""
    return json.loads(gzip.decompress(path.read_bytes()))


if __name__ == "__main__":
    deployments = {"default": {}, "etcd-only": example("etcd-only"), "production": example("production")}
    profiles = {"fargate_profiles": {"jobs": [{"namespace": "jobs"}]}, "public_cidrs": ["203.0.113.7/32"]}
    deployments["existing-vpc"] = vpc.EXISTING | {"eks": profiles}
    record = {name: {"settings": each, "stacks": stacks(each)} for name, each in deployments.items()}
    RELEASES.mkdir(exist_ok=True)
    (RELEASES / f"{sys.argv[1]}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))
