"""Tests the examples in the commands' help, and how the commands parse times."""

import shlex
from argparse import ArgumentTypeError
from datetime import UTC, datetime

import pytest

from platform_app.cli.arguments import parser
from platform_app.cli.terminal.times import zoned_time


def test_every_command_shows_examples_that_parse(capsys):
    def help_of(*command):
        with pytest.raises(SystemExit):
            parser().parse_args([*command, "--help"])
        return capsys.readouterr().out

    commands = help_of().partition("{")[2].partition("}")[0].split(",")
    assert {"app", "get", "restore"} < set(commands)
    for command in commands:
        examples = help_of(command).partition("\nexamples:\n")[2].splitlines()
        assert examples, command
        for example in examples:
            words = shlex.split(example.partition(" > ")[0])
            program, *arguments = shlex.split(words[-1]) if words[0] == "cdk" else words
            assert (program, parser().parse_args(arguments).command) == ("etcd-eks-platform", command)


def test_the_times_that_common_tools_print_are_read():
    for text in (
        *("2020-01-31T09:15:00Z", "2020-01-31t09:15:00z", "2020-01-31T09:15Z", "20200131T091500Z"),
        *("2020-01-31T10:15:00+01:00", "2020-01-31 04:15:00-05:00", "2020-01-31T15:00+05:45"),
        *("2020-01-31 09:15:00.000000000+00:00", "2020-01-31T09:15:00,000000000+00:00"),
        *("2020-01-31T09:15:00.000000+00:00", "2020-01-31T10:15:00+0100", "2020-01-31 10:15:00 +0100"),
    ):
        assert zoned_time(text) == datetime(2020, 1, 31, 9, 15, tzinfo=UTC), text
    assert zoned_time("2020-01-31T09:15:00.25Z").microsecond == 250_000


def test_a_time_that_could_be_misread_is_refused():
    for text in (
        *(
            "2020-01-31_09-15",
            "2020-01-31T09-15",
            "2020-01-31T09-1200",
            "2020-01-31-09-10",
            "2020-01-31T09:15-10",
        ),
        *(
            "2020-01-31T09-10:00",
            "2020-01-31T09.15Z",
            "2020-01-31T09:15.5Z",
            "2020-01-31+01:00",
            "20200131-0915Z",
        ),
        *("2020-01-31T09:15:00", "2020-01-31", "2020-W05-5T09:15Z", "2020-01-31T09:15:00-15:00"),
        *("2020-01-31T09:15:00-0123", "2020-02-31T09:15:00Z", "2020-01-31T09:15:00Z\n", "1580462100", ""),
    ):
        with pytest.raises(ArgumentTypeError, match="write it like"):
            zoned_time(text)
