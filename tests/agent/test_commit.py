"""A generation that has been built enters the record only if it is still wanted."""

import pytest

from etcd_agent.runtime.control.bootstrap import record_with_generation
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.vault.record import Generation, Record, Restore

FIRST, SECOND = Restore(id="first"), Restore(id="second")
CLAIMED = Record(generation=2, restore=FIRST)
BUILT = Generation(number=2, began_at=0, start=1, reason="restore")
CANCELLED = CLAIMED.without_restore(FIRST, "it was cancelled")
ASKED_AGAIN = CANCELLED.replace(restore=SECOND)


@pytest.mark.parametrize(
    "now", [CANCELLED, ASKED_AGAIN, ASKED_AGAIN.without_restore(SECOND, "it was cancelled")]
)
def test_a_cancelled_restore_stays_cancelled_whatever_is_asked_next(now):
    with pytest.raises(AgentError, match="withdrawn"):
        record_with_generation(now, CLAIMED, BUILT)


def test_a_commit_whose_reply_was_lost_keeps_a_later_request():
    done = record_with_generation(CLAIMED, CLAIMED, BUILT)
    assert (done.history, done.restore, done.outcome.id) == ((BUILT,), None, "first")
    assert record_with_generation(done.replace(restore=SECOND), CLAIMED, BUILT).restore == SECOND
