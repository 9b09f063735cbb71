"""The log explains a failure, and never holds a key or a value."""

import json
import time
from types import SimpleNamespace

import pytest

from etcd_agent.runtime import log
from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.backup import v2
from etcd_agent.runtime.etcd import versions
from etcd_agent.runtime.etcd.process import loggable


def lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_failure_that_lasts_is_logged_once_a_minute(capsys, monkeypatch):
    def fail():
        raise OSError("the disk is full")

    for second in range(150):
        monkeypatch.setattr(log, "time", SimpleNamespace(time=time.time, monotonic=lambda now=second: now))
        attempt("lasting", fail)
    assert [(line["error"], "bug_at" in line) for line in lines(capsys)] == [
        ("OSError: the disk is full", False)
    ] * 3


def test_a_bug_gives_its_file_and_line_but_not_its_message(capsys):
    attempt("buggy", lambda: versions.parse("secret"))
    (line,) = lines(capsys)
    assert (line["error"], line["bug_at"].partition(":")[0]) == ("ValueError", "etcd/versions.py")
    assert line["bug_at"].partition(":")[2].isdigit()


def test_stored_data_that_cannot_be_read_is_not_quoted(capsys):
    attempt("reading", lambda: v2.Keys.model_validate_json('{"nodes": ["secret"]}'))
    (line,) = lines(capsys)
    assert "nodes" in line["error"]
    assert "secret" not in str(line)


@pytest.mark.parametrize(
    ("printed", "logged"),
    [
        ("flag provided but not defined: -novel", "flag provided but not defined: -novel"),
        ('invalid value "x" for flag -snapshot-count', 'invalid value "x" for flag -snapshot-count'),
        (
            "panic: runtime error: slice bounds out of range [:9]",
            "panic: runtime error: slice bounds out of range",
        ),
        ("panic: freepages: failed (key[0]=(hex)736563726574)", "panic: freepages: failed"),
        ('panic: cannot apply key:"secret"', "panic: cannot apply key:"),
        ("fatal error: out of memory", "fatal error: out of memory"),
        ('{"msg": "apply request took too long", "request": "key:secret"}', "apply request took too long"),
        ("goroutine 1 [running]:", None),
        ('{"msg": "cut short', None),
    ],
)
def test_etcds_headlines_are_relayed_without_data(printed, logged):
    fields = loggable(printed + "\n")
    assert fields.get("msg") == logged
    assert "secret" not in str(fields)
