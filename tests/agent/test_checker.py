"""The checker that the drills use to compare clients' writes with etcd's data detects real faults."""

import pytest

from etcd_agent.runtime.vault.record import Generation, Point
from tests.etcd.bed.clients import Write, check


def write(key, at, revision, cluster=1):
    return Write(key, sent=at, acknowledged=at + 0.5, revision=revision, cluster=cluster)


HISTORY = [write(b"a", 1, 2), write(b"b", 2, 3), write(b"c", 3, 1000, cluster=2)]
FIRST = Generation(number=1, began_at=0, start=1, reason="first start")
SECOND = FIRST.replace(
    number=2, start=900, reason="recovery", lossy=True, continues=Point(generation=1, revision=1)
)
STORED = {each.key: each.key for each in HISTORY}


def test_it_returns_the_losses_that_are_within_the_bound():
    assert check(HISTORY, {b"a": b"a", b"c": b"c"}, [FIRST, SECOND], lambda each: each.key == b"b") == [
        HISTORY[1]
    ]


@pytest.mark.parametrize(
    ("writes", "stored", "complaint"),
    [
        ([], {}, "nothing was written"),
        (HISTORY, {b"a": b"a", b"b": b"b"}, "are lost"),
        (HISTORY, STORED | {b"b": b"changed"}, "are lost"),
        ([*HISTORY, write(b"a", 4, 1001, cluster=1)], STORED, "two clusters"),
        ([*HISTORY, write(b"a", 4, 999, cluster=2)], STORED, "went back"),
        (HISTORY, {b"b": b"b", b"c": b"c"}, "a later write outlived"),
    ],
)
def test_it_finds(writes, stored, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(writes, stored, [FIRST, SECOND], may_lose=lambda each: each.key == b"a")


@pytest.mark.parametrize(
    ("lost", "recovery"),
    [
        pytest.param(b"c", SECOND, id="of the generation that followed"),
        pytest.param(b"b", SECOND.replace(lossy=False), id="that was not reported"),
        pytest.param(
            b"b", SECOND.replace(continues=Point(generation=1, revision=3)), id="said to be recovered"
        ),
    ],
)
def test_no_drill_can_excuse_a_loss(lost, recovery):
    with pytest.raises(AssertionError, match="are lost"):
        check(HISTORY, STORED | {lost: None}, [FIRST, recovery], may_lose=lambda each: True)
