"""Tests of which member is judged corrupt when the voters' hashes differ."""

import pytest

from etcd_agent.runtime.duties.corruption import Hashes, Undecided, odd_one_out
from etcd_agent.runtime.etcd.client import Member


def judge(current, compaction="", joined_since=()):
    """Returns the position of the member that is judged corrupt, or None.

    Each member has one letter for its hash in `current`, and one for its last compaction's hash in
    `compaction`, where a dash means that the member has none.
    """
    kept = [None if letter == "-" else letter for letter in compaction.ljust(len(current), "-")]
    hashes = {Member(n, f"10.0.0.{n}"): Hashes(letter, kept[n]) for n, letter in enumerate(current)}
    odd = odd_one_out(hashes, set(range(len(current))) - set(joined_since))
    return odd and odd.id


@pytest.mark.parametrize(
    ("current", "compaction", "odd"),
    [
        ("baa", "", 0),
        ("aaaba", "", 3),
        ("aab", "yxx", 2),
        ("aaa", "xyx", 1),
        ("aaaaa", "-xx-y", 4),
        ("aa", "", None),
        ("aaa", "xx-", None),
        ("aaa", "xy-", None),
    ],
)
def test_only_one_member_against_several_is_condemned(current, compaction, odd):
    assert judge(current, compaction) == odd


@pytest.mark.parametrize("current", ["ab", "abc", "aabb", "aaabb", "aaabc"])
def test_several_that_differ_condemn_nobody(current):
    with pytest.raises(Undecided, match="several voters differ"):
        judge(current)


@pytest.mark.parametrize(("current", "joined_since"), [("a", []), ("aa", [1]), ("aba", [2])])
def test_a_member_cannot_vouch_for_itself_even_through_a_copy(current, joined_since):
    with pytest.raises(Undecided, match="no two voters"):
        judge(current, joined_since=joined_since)
