"""Tests the `get` command, on vaults that `Story` writes."""

import base64
import os
import pty
import subprocess

import pytest

from platform_app.cli.errors import CommandError
from tests.etcd.past.story import at
from tests.support.command import PROGRAM

HOSTILE = b"\x1b]0;title\x07\xff\n\\n\x7f\xc2\x9b"


def test_get_gives_the_exact_value_of_a_time_or_a_revision_and_nothing_else(story, run):
    story.log(1.5, {b"/x": b"old\n", b"/xy": b"other"})
    story.log(2.5, {b"/x": HOSTILE})
    story.log(3.5, {b"/x": None, b"/empty": b""})
    assert run("get", "/x", "--time", at(2)) == (b"old\n", "")
    assert run("get", "/x", "--revision", 3) == (HOSTILE, "")
    assert run("get", "/empty") == (b"", "")
    with pytest.raises(CommandError, match=r"/x did not exist at revision 4.*history /x --vault"):
        run("get", "/x")
    with pytest.raises(CommandError, match="add --prefix"):
        run("get", "")


def test_any_bytes_come_back_from_json_and_take_one_line_in_text(story, run):
    story.log(1, {b"/a/" + HOSTILE: HOSTILE, "/a/é".encode(): b"\x1b\x7f", b"/b": b""}, lease=2**62 + 1)
    printed = run("get", "/a/", "--prefix", "--json")
    binary, text = printed.json
    assert [base64.b64decode(binary[name]) for name in ("key_base64", "value_base64")] == [
        b"/a/" + HOSTILE,
        HOSTILE,
    ]
    assert text == {
        **{"key": "/a/é", "value": "\x1b\x7f", "lease": "4000000000000001"},
        **{"create_revision": 2, "mod_revision": 2, "version": 1},
    }
    assert printed.out.decode("ascii").replace("\n", "").isprintable()
    assert run("get", os.fsdecode(b"/a/" + HOSTILE), "--json").json == binary

    escaped = r"\x1b]0;title\x07\xff\n\\n\x7f\xc2\x9b"
    assert run("get", "/a/", "--prefix").out.decode() == f"/a/{escaped}\n{escaped}\n/a/é\n\\x1b\\x7f\n"
    nothing = run("get", "/c", "--prefix", "--json")
    assert nothing.json == []
    assert "no key began with /c" in nothing.err


@pytest.mark.parametrize("fault", ["damaged", "missing", "the last is missing"])
@pytest.mark.drill
def test_an_older_value_is_never_given_in_silence(story, run, fault):
    story.log(1, {b"x": b"old"})
    lost = story.log(2, {b"x": b"new"})
    if fault == "the last is missing":
        story.report()
    else:
        story.log(3, {b"y": b""})
    if fault == "damaged":
        story.vault.put(lost.key, b"junk")
        assert f"{lost.key} was not used" in run("get", "x").err
        with pytest.raises(CommandError, match="reach revision 2"):
            run("get", "x", "--time", at(4))
    else:
        story.vault.delete([lost.key])
    for point in [()] if fault == "damaged" else [(), ("--time", at(4))]:
        value, warning = run("get", "x", *point)
        assert value == b"old"
        assert "the log lacks revision 3" in warning


def test_a_segment_that_arrives_during_the_rebuild_is_no_gap(story, run, monkeypatch):
    story.log(1, {b"x": b"1"})
    download = story.vault.download
    monkeypatch.setattr(story.vault, "download", lambda *what: (story.log(2, {b"y": b""}), download(*what)))
    assert run("get", "x") == (b"1", "")


@pytest.mark.drill
def test_get_reads_the_v2_keys_and_the_others_say_that_they_do_not(story, run):
    def folder(value):
        return {"key": "/contiv.io", "dir": True, "nodes": [{"key": "/contiv.io/net", "value": value}]}

    story.dump(0.5, folder("old"))
    story.dump(5, folder("new"))
    assert run("get", "/contiv.io/net").out == b"new"
    assert run("get", "/contiv.io/net", "--time", at(4)) == (
        b"old",
        f"The v2 keys are as backed up {at(1)}.\n",
    )
    assert run("get", "/", "--prefix", "--json").json == [
        {"key": "/contiv.io/net", "value": "new", "v2": True}
    ]
    with pytest.raises(CommandError, match="or in the v2 keys of"):
        run("get", "/contiv.io")
    for command in ("history", "usage"):
        assert f"v2 keys, such as Contiv's, which `{command}` leaves out" in run(command, "/").err


@pytest.mark.drill
def test_a_terminal_gets_only_escaped_bytes_and_a_reader_that_leaves_causes_no_noise(story, enforcing_aws):
    story.log(1, {HOSTILE: HOSTILE + "é".encode()})
    story.log(2, {b"large": b"x" * 500_000} | {b"many/%d" % number: b"" for number in range(5000)})

    def start(*words, **streams):
        line = [PROGRAM, *words, "--vault", story.vault.bucket]
        environment = enforcing_aws.environment() | {"PYTHONIOENCODING": "ascii"}
        return subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, **streams)

    for words in (("get", HOSTILE), ("history", b"\x1b"), ("usage", b"\x1b")):
        screen, terminal = pty.openpty()
        with start(*words, stdout=terminal) as process:
            assert process.wait() == 0
        shown = os.read(screen, 4096).decode()
        os.close(screen)
        os.close(terminal)
        assert r"\x1b]0;title\x07\xff" in shown
        assert shown.replace("\r\n", "").isprintable()

    for words in (("get", "large"), ("history", "many/", "--json")):
        with start(*words, stdout=subprocess.PIPE) as process:
            assert process.stdout.read(1)
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 141)
