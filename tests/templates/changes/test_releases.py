"""Tests that each recorded release's stacks can be upgraded to this checkout, with unchanged settings."""

import pytest

from tests.templates.changes.cloudformation import CloudFormation
from tests.templates.changes.effects import (
    ROLLS_CONTIV,
    ROLLS_ETCD,
    effects,
    refusals,
)
from tests.templates.changes.stacks import RELEASES, released, stacks

pytestmark = pytest.mark.drill

DEPLOYMENTS = {
    f"{path.name.partition('.')[0]}-{name}": deployment
    for path in sorted(RELEASES.iterdir())
    for name, deployment in released(path).items()
}
ROLLING = {ROLLS_ETCD, ROLLS_CONTIV}
# The logical ids that an upgrade may delete. This one is a ConfigMap that lists Contiv's fixed settings, and
# holds no etcd data.
REMOVED = {"ContivFixed0AB93745"}


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_an_upgrade_deploys_and_replaces_or_deletes_nothing_stateful_and_drops_no_export(name):
    account = CloudFormation()
    account.deploy(DEPLOYMENTS[name]["stacks"])
    upgrade = account.deploy(stacks(DEPLOYMENTS[name]["settings"]))
    assert refusals(upgrade) == []
    assert ROLLS_ETCD in effects(upgrade)
    assert effects(upgrade) <= ROLLING
    assert {each.old.name for each in upgrade.events if not each.new} <= REMOVED
    assert upgrade.dropped_exports == []
    assert all(stack.endswith("-guard") for stack in upgrade.created_stacks)
