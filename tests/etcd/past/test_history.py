"""Tests the `history` command, on vaults that `Story` writes."""

import shlex

import pytest

from etcd_agent.runtime.backup.pruning import Pruner
from platform_app.cli.errors import CommandError
from platform_app.cli.vault import changes, log_walk
from tests.etcd.past.story import START, at


def outline(printed):
    """Returns the rows in short: a change's revision, a gap's first and last, or a generation's reason."""
    return [
        (row["first"], row["last"]) if row["kind"] == "gap" else row.get("reason", row["revision"])
        for row in printed.json
    ]


def causes(printed):
    return [row["cause"] for row in printed.json if row["kind"] == "gap"]


@pytest.mark.parametrize("key", [b"/config/x", b"-it's"])
def test_history_leads_to_the_value_from_just_before_a_deletion(story, run, key):
    story.log(1.2, {key: b"good", b"other": b""})
    story.log(2.2, {key: None})
    story.log(3.2, {key: b"placeholder"})
    common = {"generation": 1, "key": key.decode(), "dropped": False}
    assert run("history", "--json", "--", key.decode()).json[1:3] == [
        {"kind": "put", "revision": 2, "time": at(2), "size": 4, **common},
        {"kind": "delete", "revision": 3, "time": at(3), "size": None, **common},
    ]
    text = run("history", "--", key.decode()).out.decode()
    assert f"{at(3)} 3 delete {key.decode()}" in " ".join(text.split())
    assert "etcd does not record who wrote" in text
    assert run(*shlex.split(text.splitlines()[-1])[1:]).out == b"good"
    assert b"no such change" in run("history", "/nothing").out


@pytest.mark.drill
def test_history_crosses_generations_and_marks_what_a_recovery_dropped(story, run):
    story.log(1, {b"x": b"undone"})
    story.restore(10, revision=1)
    story.log(11, {b"x": b"kept"})
    story.log(12, {b"x": b"dropped"})
    story.recover(20, revision=1002)
    story.log(21, {b"x": b"dropped with its whole generation"})
    story.recover(30, revision=1001)
    story.log(31, {b"x": b"now"})
    listed = run("history", "x", "--json")
    assert outline(listed) == ["first start", 2, "restore", 1001, 1002, "recovery", 2001, "recovery", 3001]
    assert [row["revision"] for row in listed.json if row.get("dropped")] == [1002, 2001]
    text = run("history", "x").out.decode()
    assert f"Generation 2 began {at(10)} at revision 1000: a restore replaced the keys" in text
    assert "recovered from revision 1001. Later writes may have been lost." in text
    assert text.count("(dropped by a recovery)") == 2
    assert outline(run("history", "x", "--since", at(12), "--until", at(21), "--json")) == [
        1002,
        "recovery",
        2001,
    ]


def test_each_revision_is_listed_once_from_whichever_segment_is_sound(story, run, monkeypatch):
    monkeypatch.setattr(changes, "SEGMENTS_AT_ONCE", 2)
    for number in range(9):
        story.write({b"x": b"%d" % number})
    segments = [story.ship(first, first, last) for first, last in ((2, 4), (3, 5), (7, 7), (8, 8), (6, 10))]
    whole = ["first start", *range(2, 11)]
    assert outline(run("history", "x", "--json")) == whole
    story.vault.put(segments[0].key, b"junk")
    assert outline(run("history", "x", "--json")) == ["first start", (2, 2), *whole[2:]]


@pytest.mark.drill
def test_every_kind_of_gap_is_named(story, run):
    segments = [story.log(second, {b"x": b""}) for second in range(2, 7)]
    story.write({b"x": b"saved only as its member stopped"})
    story.snapshot(8)
    story.recover(9, revision=7)
    later = [story.log(second, {b"x": b""}) for second in range(10, 14)]
    story.report()
    story.vault.put(segments[1].key, b"junk")
    story.vault.put(segments[3].key, story.vault.get(segments[2].key))
    story.vault.delete([later[1].key, later[3].key])

    listed = run("history", "x", "--json")
    assert outline(listed) == [
        *("first start", 2, (3, 3), 4, (5, 5), 6, (7, 7)),
        *("recovery", 1001, (1002, 1002), 1003, (1004, 1004)),
    ]
    expected = segments[1].key, segments[3].key, "snapshot of revision 7", "is missing", "is missing"
    assert all(words in cause for words, cause in zip(expected, causes(listed), strict=True))
    assert "-- Gap at revision 1002: " in run("history", "unwritten").out.decode()
    assert outline(run("history", "x", "--since", at(9), "--until", at(9), "--json")) == ["recovery"]


@pytest.mark.drill
def test_pruned_history_is_one_gap(story, run):
    story.log(1, {b"x": b""})
    story.restore(10, revision=2)
    for second in (11, 13, 15):
        story.log(second, {b"x": b""})
        story.snapshot(second + 1)
    Pruner(story.vault, retention_seconds=3).prune(story.vault.read().record, (START + 16) * 1000)
    listed = run("history", "x", "--json")
    assert outline(listed) == [(2, 1001), 1002, 1003]
    assert "pruned" in causes(listed)[0]
    assert outline(run("history", "x", "--since", at(13), "--json")) == [1002, 1003]


@pytest.mark.drill
def test_a_period_includes_the_times_shown_and_downloads_nothing_else(story, run, monkeypatch):
    segments = []
    for second in range(1, 7):
        revision = story.write({b"x": b""})
        story.snapshot(second - 0.1)  # A snapshot can be stored before the segment that holds its revision.
        segments.append(story.ship(second + 0.1, revision, revision))
    fetched, download = [], story.vault.download_many
    monkeypatch.setattr(story.vault, "download_many", lambda paths: (fetched.extend(paths), download(paths)))
    rows = run("history", "x", "--since", at(4), "--until", at(5), "--json").json
    assert [row["time"] for row in rows] == [at(4), at(5)]
    assert sorted(fetched) == [each.key for each in segments[2:4]]
    with pytest.raises(CommandError, match="swap them"):
        run("history", "x", "--since", at(5), "--until", at(4))


@pytest.mark.drill
def test_history_holds_only_a_batch_of_the_listing_and_of_the_segments(story, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "SEGMENTS_AT_ONCE", 2)
    monkeypatch.setattr(log_walk, "LOOKAHEAD", 3)
    for second in range(1, 11):
        story.log(second, {b"x": b""})
    listed, keys = [], story.vault.keys
    monkeypatch.setattr(
        story.vault, "keys", lambda *at, **after: (listed.append(key) or key for key in keys(*at, **after))
    )
    (folder := tmp_path / "segments").mkdir()
    for count, _ in enumerate(changes.Changes(story.vault, cluster.history(), b"", changes.Period(), folder)):
        assert len([*folder.iterdir()]) <= 2
        assert sum(key.startswith("log/") for key in listed) <= count + 3
    assert count == 10
