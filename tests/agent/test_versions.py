import pytest

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.etcd.flags import serving_flags
from etcd_agent.runtime.etcd.versions import refusal


@pytest.mark.parametrize(
    ("mine", "theirs", "cure"),
    [
        ("3.5.30", "3.5.33", None),
        ("3.6.14", "3.5.33", None),
        ("3.5.33", "3.5.33 3.6.14", None),
        ("3.7.1", "3.6.11", None),
        ("3.6.14", "3.5.9", "deploy 3.5.32 or a later patch first"),
        ("3.7.1", "3.5.33 3.6.14", "deploy 3.6 first"),
        ("3.5.33", "3.6.14", "set etcd.version to 3.6.14 or later"),
    ],
)
def test_only_what_etcd_can_roll_through_may_join(mine, theirs, cure):
    said = refusal(mine, theirs.split())
    assert (said and said.rpartition(": ")[2]) == cure


@pytest.mark.parametrize("version", ["3.5.33", "3.6.14", "3.7.1"])
def test_corruption_checks_are_on_in_each_versions_own_words(version):
    config = AgentConfig(cluster="c", bucket="b", ca_key="k", members=3, quota_bytes=1)
    flags = serving_flags(config, "10.0.0.1", version)
    if version.startswith("3.5"):
        assert flags["experimental-initial-corrupt-check"]
        assert "feature-gates" not in flags
    else:
        assert "InitialCorruptCheck=true,CompactHashCheck=true" in flags["feature-gates"]
        assert not [flag for flag in flags if flag.startswith("experimental")]
