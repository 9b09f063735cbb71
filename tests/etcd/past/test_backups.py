"""Tests the `backups` command, on vaults that `Story` writes."""

import pytest

from platform_app.cli.errors import CommandError
from tests.etcd.past.story import at


def spans(run):
    """Returns the spans that `backups` lists, each as (first revision, first time, last revision, last time).

    Also checks that `get` accepts every listed time and revision. `restore` looks them up in the same way.
    """
    rows = run("backups", "--json").json
    points = [*rows, *(end for row in rows for end in row["span"].values())]
    for name in ("time", "revision"):
        for value in {point[name] for point in points} - {None}:
            run("get", "", "--prefix", f"--{name}", value)
    found = (tuple(value for end in row["span"].values() for value in end.values()) for row in rows)
    return list(dict.fromkeys(found))


def test_the_span_comes_first_and_the_json_is_still_a_list_of_rows(story, run):
    story.log(1.5, {b"x": b""})
    story.log(2.5, {b"x": b""})
    assert run("backups").out.decode().splitlines()[:2] == [
        "Any time or revision in this span can be restored:",
        f"  {at(0)} to {at(3)}, revisions 1 to 3 of generation 1",
    ]
    span = {"first": {"revision": 1, "time": at(0)}, "last": {"revision": 3, "time": at(3)}}
    assert run("backups", "--json").json == [
        {"generation": 1, "kind": "snapshot", "revision": 1, "time": at(0), "span": span},
        {"generation": 1, "kind": "end of log", "revision": 3, "time": at(3), "span": span},
    ]
    story.vault.delete([story.first_snapshot.key])
    assert run("backups").out.startswith(b"Nothing can be restored")


@pytest.mark.drill
def test_a_gap_or_a_generation_ends_a_span(story, run):
    story.log(1, {b"x": b""})
    story.write({b"x": b"never shipped"})
    story.log(3, {b"x": b""})
    story.snapshot(4)
    story.log(5.2, {b"x": b""})
    story.recover(5.8, revision=5)
    story.log(7, {b"x": b""})
    story.recover(8, revision=3)
    story.log(9, {b"x": b"follows a point that the backups have lost"})
    assert spans(run) == [(1, at(0), 2, at(1)), (4, at(4), 5, at(5)), (1000, at(6), 1001, at(7))]
    for revision in (3, 2001):
        with pytest.raises(CommandError):
            run("get", "x", "--revision", revision)


@pytest.mark.drill
def test_a_span_begins_only_where_there_are_v2_keys_too(story, run):
    story.log(1, {b"x": b""})
    story.dump(2.5)
    story.log(4, {b"x": b""})
    story.snapshot(5)
    story.dump(9)
    assert spans(run) == [(2, at(3), 3, at(9))]
    with pytest.raises(CommandError, match="no backup of the v2 keys"):
        run("get", "x", "--revision", 1)
