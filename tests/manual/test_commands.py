"""Checks the manual's commands without running them. tests/etcd/test_manual.py runs those that can run."""

import re
import shlex
import subprocess

import botocore.session
import pytest
from botocore import xform_name

from platform_app.cli.arguments import PROGRAM, parser
from platform_app.settings.loading import load
from platform_app.settings.problems import SettingsError
from tests.support.manual import FENCED, PAGES, blocks, commands
from tests.support.tools import ROOT

# The AWS CLI adds these commands and options to what the services' APIs define.
CLI_COMMANDS = {("logs", "tail"), ("eks", "update-kubeconfig")}
CLI_OPTIONS = {"--query", "--output", "--region", "--profile"}
OPTION = re.compile(r"(?<!\S)--[\w-]+")


def lines_with(pattern):
    return [command.line for page in PAGES for command in commands(page) if re.search(pattern, command.line)]


def inline_code():
    prose = [" ".join(FENCED.sub("", page.read_text()).split()) for page in PAGES]
    return [code for text in prose for code in re.findall(r"`([^`]+)`", text)]


def test_every_shell_block_is_valid_shell():
    scripts = [text for page in PAGES for _, text in blocks(page, "sh")]
    assert scripts
    for script in scripts:
        subprocess.run(["bash", "-n", "-c", script], check=True)


@pytest.mark.parametrize("line", sorted(set(lines_with(f"{PROGRAM} "))))
def test_the_command_accepts_each_line(line):
    arguments = re.search(rf"{PROGRAM} ([^)|>&]+)", line)[1]
    assert parser().parse_args(shlex.split(arguments, comments=True)).command


def test_every_option_that_a_sentence_names_exists(capsys):
    subcommands = re.search(r"\{(.+?)\}", parser().format_usage())[1]
    checked = 0
    for subcommand in subcommands.split(","):
        with pytest.raises(SystemExit):
            parser().parse_args([subcommand, "--help"])
        offered = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
        for code in inline_code():
            if re.match(rf"({PROGRAM} )?{subcommand}\s", code):
                assert set(OPTION.findall(code)) <= offered, code
                checked += 1
    assert checked


def test_every_aws_command_names_an_operation_and_options_that_the_service_has():
    text = "\n".join(lines_with("aws ") + inline_code())
    calls = re.findall(r"\baws (\w+) ([a-z-]+)(.*)", text)
    assert calls
    session = botocore.session.get_session()
    for service, command, arguments in calls:
        if (service, command) in CLI_COMMANDS:
            continue
        model = session.get_service_model(service.removesuffix("api"))
        operations = {xform_name(name, "-"): name for name in model.operation_names}
        parameters = model.operation_model(operations[command]).input_shape.members
        offered = {prefix + xform_name(name, "-") for name in parameters for prefix in ("--", "--no-")}
        assert set(OPTION.findall(arguments)) <= offered | CLI_OPTIONS, command


@pytest.mark.parametrize(
    "command",
    [command for page in PAGES for command in commands(page) if re.match(r"cdk .*-c ", command.line)],
    ids=lambda command: command.line,
)
def test_the_settings_on_a_cdk_line_load_or_fail_as_the_page_shows(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    line = command.line.replace("prod.yaml", "examples/production.yaml")
    context = dict(re.findall(r"-c ([^=\s]+)=(\S*)", line))
    if "cannot be used" not in (command.shown or ""):
        assert load(context)
        return
    with pytest.raises(SettingsError) as refusal:
        load(context)
    assert re.fullmatch(".*".join(map(re.escape, command.shown.strip().split("..."))), str(refusal.value))
