"""Tests the `usage` command, on vaults that `Story` writes."""

import pytest

MIB = 1 << 20


def groups(printed):
    return [
        (row.get("prefix", row.get("prefix_base64")), row["keys"], row["bytes"])
        for row in printed.json["prefixes"]
    ]


def test_live_keys_are_grouped_by_their_next_path_element_largest_first(story, run):
    story.log(1, {b"/a/gone": b"x" * 900, b"/a/b/1": b"x" * 900})
    story.log(2, {b"/a/gone": None, b"/a/b/1": b"1234", b"/a/b/2": b"1234", b"/a/c": b"1"})
    story.log(3, {b"team/x": b"x" * 94, b"flat": b"", b"\xff/": b"", b"/a-b/": b"1"})
    whole = run("usage", "--json")
    assert groups(whole) == [
        ("team/", 1, 100),
        ("/a/", 3, 25),
        ("/a-b/", 1, 6),
        ("flat", 1, 4),
        ("/y8=", 1, 2),
    ]
    assert (whole.json["revision"], whole.json["keys"], whole.json["bytes"]) == (4, 7, 137)
    assert groups(run("usage", "/a/", "--json")) == [("/a/b/", 2, 20), ("/a/c", 1, 5)]
    assert groups(run("usage", "/a", "--json")) == [("/a/b/", 2, 20), ("/a-b/", 1, 6), ("/a/c", 1, 5)]


def test_the_text_sums_up_all_but_the_largest_groups(story, run):
    story.log(1, {b"user:%03d" % number: b"x" * number for number in range(100)})
    rows = [line.split() for line in run("usage").out.decode().splitlines()]
    assert rows[1] == ["107", "1", "user:099"]
    assert [row[:3] for row in rows[21:23]] == [["3,800", "80", "(others,"], ["5,750", "100", "(total)"]]
    assert len(groups(run("usage", "--json"))) == 100


@pytest.mark.drill
def test_history_and_free_space_are_measured_against_the_leaders_report(story, run):
    for second in range(1, 4):
        story.log(second, {b"x": b"x" * (MIB - 1)})
    database = run("usage", "--json").json["database"]
    assert MIB < database["live_bytes"] < 1.1 * MIB
    assert (database["history_bytes_in_backup"], database["size_bytes"]) == (2 * MIB, None)

    story.report(database_bytes=10 * MIB, quota_bytes=40 * MIB)
    text = run("usage", "/elsewhere").out.decode()
    assert "25% of the quota of 40.0 MiB" in text
    assert "About 9.0 MiB of that (90%) is history or free space" in text
    story.restore(10, revision=1)
    assert "free space is not known" in run("usage").out.decode()
