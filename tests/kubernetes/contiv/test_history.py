"""Tests that the proxy advances a watch's index only past changes that the watch would not receive."""

import pytest

from contiv_etcd.proxy.history import Change, History, Watch


@pytest.mark.parametrize(
    ("key", "recursive", "action", "changed", "skipped"),
    [
        ("/a", False, "set", "/a", False),
        ("/a", True, "set", "/a/b/c", False),
        ("", True, "set", "/a", False),
        ("/a/b", False, "delete", "/a", False),
        ("/a/b", True, "expire", "/a", False),
        ("/_hidden", False, "set", "/other", False),
        ("/a\N{REPLACEMENT CHARACTER}", False, "set", "/other", False),
        ("/a", False, "set", "/a/b", True),
        ("/a", True, "set", "/ab", True),
        ("/ab", True, "delete", "/a", True),
        ("/a/b", True, "update", "/a", True),
        ("/a", True, "set", "/a/_hidden", True),
    ],
)
def test_a_watch_skips_only_what_etcd_would_not_send_it(key, recursive, action, changed, skipped):
    watch = Watch(key, recursive, index=5)
    watch.skip(Change(since=4, index=7, action=action, key=changed))
    assert watch.index == (8 if skipped else 5)


@pytest.mark.parametrize(
    ("changes", "index"),
    [
        pytest.param({5: "/other", 6: "/other"}, 7, id="all seen"),
        pytest.param({5: "/other", 7: "/other"}, 6, id="one unseen"),
        pytest.param({5: "/other", 6: "/mine", 7: "/other"}, 6, id="its event"),
        pytest.param({2: "/other"}, 5, id="an earlier change"),
    ],
)
def test_a_watch_stops_at_its_event_or_a_gap_whether_it_began_before_or_after_them(changes, index):
    history, early, late = History(), Watch("/mine", False, 5), Watch("/mine", False, 5)
    with history.advancing(early):
        for number, key in changes.items():
            history.add(Change(number, number, "set", key))
    history.catch_up(late)
    assert early.index == late.index == index
