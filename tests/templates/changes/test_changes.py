"""Tests that changing each setting, and changing it back, has the effects that the reference lists."""

import json
import zlib

import pytest

from tests.support.settings import nested
from tests.templates.changes.cloudformation import CloudFormation
from tests.templates.changes.effects import GUARDED, NOTHING, SECOND_PLATFORM, effects, refusals
from tests.templates.changes.stacks import stacks
from tests.templates.changes.table import CHANGES

pytestmark = pytest.mark.drill

# Maps a section of the settings to a stack that the section cannot affect. That stack receives none of the
# section's values, and imports nothing from the section's stack.
UNRELATED = {"etcd": "contiv", "eks": "etcd", "contiv": "etcd"}


def baseline(key):
    """Returns the settings before the change.

    To save time, they turn off a stack that `key` cannot affect.
    """
    section, _, name = key.partition(".")
    unrelated = UNRELATED.get(section) if name != "enabled" else None
    return ({f"{unrelated}.enabled": False} if unrelated else {}) | CHANGES[key].given


def case(key):
    """Returns the test case for `key`, grouped so that one worker synthesizes each baseline only once."""
    group = zlib.crc32(json.dumps(baseline(key), sort_keys=True).encode())
    return pytest.param(key, marks=pytest.mark.xdist_group(f"changes-{group}"))


@pytest.mark.parametrize("key", [case(key) for key in CHANGES])
def test_a_change_has_the_effects_in_the_reference(key):
    change, account = CHANGES[key], CloudFormation()
    before, after = (
        stacks(nested(baseline(key))),
        stacks(nested(baseline(key), {key: change.to})),
    )
    assert not refusals(account.deploy(before))
    if change.refused:
        assert effects(account.deploy(after)) == {GUARDED}
    there = account.deploy(after, on_purpose=change.refused)
    assert effects(there) == change.expected, refusals(there)
    if change.reversible and change.expected != {SECOND_PLATFORM}:
        back = account.deploy(before, on_purpose=change.refused)
        assert effects(back) == change.expected, refusals(back)


def test_naming_the_account_and_the_region_in_use_changes_nothing():
    account = CloudFormation()
    account.deploy(stacks({}))
    pinned = account.deploy(stacks({"account": "000000000000", "region": "us-east-1"}))
    assert effects(pinned) == {NOTHING}
