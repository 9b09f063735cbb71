"""Which new task is refused for its quota."""

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.member.quota import outgrown
from etcd_agent.runtime.member.survey import Answer
from etcd_agent.runtime.vault.status import MemberStatus, Status


@pytest.mark.parametrize(
    ("quota", "reported", "live", "refused"),
    [
        pytest.param(256, 1, [300], True, id="the data has grown since the report"),
        pytest.param(256, 300, [], True, id="no member runs"),
        pytest.param(256, 300, [200], False, id="room has been made since the report"),
        pytest.param(512, 512, [512], False, id="a full cluster replaces a member"),
    ],
)
def test_only_a_smaller_quota_that_the_data_would_fill_is_refused(quota, reported, live, refused):
    member = MemberStatus.model_construct(database_bytes=reported << 20)
    report = Status.model_construct(quota_bytes=512 << 20, members=(member,))
    answers = [Answer((), pb.StatusResponse(dbSize=size << 20)) for size in live]
    assert bool(outgrown(quota << 20, report, answers)) == refused
