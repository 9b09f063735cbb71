"""Tests `make demo` in a terminal, as a newcomer would run it."""

import contextlib
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

from etcd_agent.runtime.names import CLIENT_PORT
from tests.demo import checks
from tests.etcd.bed.network import loopback_prefix
from tests.support.manual import commands
from tests.support.tools import ROOT, tool
from tests.support.waiting import until

CTRL_C = b"\x03"


class Demo:
    def __init__(self, checkout, environment, *variables):
        self.temporary = Path(environment["TMPDIR"])
        self._screen = b""
        master, terminal = os.openpty()
        self.terminal = os.fdopen(master, "r+b", buffering=0)
        self.make = subprocess.Popen(
            ["setsid", "--ctty", "make", "demo", *variables],
            cwd=checkout,
            env=environment,
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
        )
        os.close(terminal)

    def close(self):
        self.make.terminate()
        self.make.wait()
        self.terminal.close()

    def screen(self):
        with contextlib.suppress(OSError, ValueError):  # One end of the terminal is closed.
            while select.select([self.terminal], [], [], 0)[0]:
                self._screen += self.terminal.read(4096)
        return self._screen.decode().replace("\r", "")

    def wait_for(self, words):
        until(lambda: words in self.screen() or self.make.poll() is not None, self.screen, 240)
        assert words in self.screen()

    def processes(self):
        """Returns the demo's command lines by process id. Its processes have TMPDIR's path in a variable."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if bytes(self.temporary) in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        return found

    def assert_nothing_is_left(self):
        until(lambda: not self.processes(), lambda: f"these to end: {self.processes()}", 30)
        assert not list(self.temporary.iterdir())


@pytest.fixture
def decoy():
    """Yields a URL that stands for the user's real AWS, etcd and proxy. Fails if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        assert not select.select([server], [], [], 0)[0], "something connected to the decoy"


@pytest.fixture
def shell(tmp_path, decoy):
    """Returns the variables of a user's shell, whose AWS, etcd and proxy settings all point to the decoy."""
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(f"[default]\nendpoint_url = {decoy}\n")
    (tmp_path / "tmp").mkdir()
    urls = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_CLOUDFORMATION", "ETCDCTL_ENDPOINTS"]
    urls += ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
    return dict.fromkeys(urls, decoy) | {
        "PATH": os.environ["PATH"],
        "ETCD_BIN": str(Path(tool("etcd")).parent),
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path / "tmp"),
        "AWS_PROFILE": "production",
        "ETCDCTL_USER": "root:secret",
    }


@pytest.fixture
def demo(shell):
    """Yields a running demo. `DEMO=` stops make from installing into the tests' own virtual environment."""
    with contextlib.closing(Demo(ROOT, shell, "DEMO=")) as demo:
        yield demo


def paste(lines, shell, *options):
    """Runs the lines in bash, and returns the output.

    The lines arrive on standard input, as in a paste, so a program that prompts would swallow the later ones.
    """
    return subprocess.run(
        ["bash", *options],
        input=lines,
        env=shell,
        cwd="/",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=400,
    ).stdout


def replies(lines, shell):
    """Runs the lines, and returns the output of each."""
    _, *echoed = re.split(r"^(?:\$demo/|demo=).*\n", paste(lines, shell, "-v"), flags=re.MULTILINE)
    assert len(echoed) == len(lines.splitlines()), echoed
    return echoed


def readme_lines(stack):
    """Returns the README's lines for the demo: those shown with their output, and those that connect."""
    readme = [command for command in commands(ROOT / "README.md") if "$demo" in command.line]
    shown = [line.replace("demo-f049", stack) for line, output in readme if output is not None]
    connecting = [line.replace("demo-f049", stack) for line, output in readme if output is None]
    return shown, connecting


def members(status):
    return set(re.findall(r"^(\w{32}) .* (?:leader|follower) ", status, re.MULTILINE))


@pytest.mark.drill
def test_the_printed_lines_do_what_the_demo_says_and_reach_nothing_else(demo, shell):
    demo.wait_for("Ctrl-C")
    lines = textwrap.dedent("".join(re.findall(r"^    .*\n", demo.screen(), re.MULTILINE)))

    shown_in_readme, connecting = readme_lines(stack=re.search(r"demo-\w{4}\b", lines)[0])
    assert set() < set(shown_in_readme) <= set(lines.splitlines())

    _, put, deleted, _, history, restored, killed, healed, all_killed, recovered, value = replies(
        lines, shell
    )

    assert (put, deleted) == ("OK\n", "1\n")
    assert re.findall(r"\b(put|delete)\b.*/config/colour", history) == ["put", "delete"], history
    assert "Restored 1 key." in restored
    assert re.match(r"Killed 127[\d.]+, disk.*\nAfter \d+ s, three members vote", killed)
    assert healed.startswith("All is well.")
    assert re.match(r"Killed (127[\d.]+, ){3}disk.*\nAfter \d+ s, three members vote", all_killed)
    assert "may have lost writes" in recovered
    assert len(members(healed)) == len(members(recovered)) == len(members(recovered) - members(healed)) == 3
    assert value == "/config/colour\nblue\n"
    set_demo = lines.splitlines()[0]
    script = "\n".join([set_demo, *connecting]).replace(".tools/bin/etcdctl", tool("etcdctl"))
    assert paste(script, {"PATH": shell["PATH"]}) == value
    demo.wait_for("bootstrap: every member is gone or has stopped")
    assert re.search(r"evict: 127[\d.]+ is gone", demo.screen())

    demo.terminal.write(CTRL_C)
    demo.assert_nothing_is_left()
    assert demo.screen().endswith("its processes and files are gone.\n")
    for reply in replies(lines, shell)[1:]:
        assert reply.endswith("No such file or directory\n")


@pytest.mark.drill
def test_ctrl_c_during_the_first_installation_leaves_no_half_made_environment(shell, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "tests/demo", checkout / "tests/demo")
    for name in ("Makefile", "pyproject.toml", "requirements.txt", "tests/__init__.py"):
        shutil.copy(ROOT / name, checkout / name)
    with contextlib.closing(Demo(checkout, shell | {"PIP_NO_INDEX": "1"})) as demo:
        until((checkout / ".venv/pyvenv.cfg").exists, demo.screen)
        demo.terminal.write(CTRL_C)
        demo.assert_nothing_is_left()
        assert demo.screen().endswith("its processes and files are gone.\n")
    assert not (checkout / ".venv").exists()


@pytest.mark.drill
def test_sigterm_while_cdk_loads_leaves_nothing_behind(demo):
    until(lambda: any("jsii" in command for command in demo.processes().values()), demo.screen)
    demo.make.send_signal(signal.SIGTERM)
    demo.assert_nothing_is_left()


@pytest.mark.drill
def test_closing_the_terminal_during_synth_leaves_nothing_behind(demo):
    demo.wait_for("Synthesizing")
    # Freeze the cluster's process. Otherwise its next print would fail and end the demo, and the test would
    # pass even if the closed terminal went unnoticed.
    for pid, command in demo.processes().items():
        if "tests.demo.cluster" in command:
            os.kill(pid, signal.SIGSTOP)
    demo.terminal.close()
    demo.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("programs", "problem"),
    [
        ([], "none was found"),
        (["etcd", "etcdctl"], "has no etcdutl"),
        (["etcd", "etcdctl", "etcdutl"], r"is 3\.5\.9"),
    ],
)
def test_without_a_usable_etcd_the_demo_says_how_to_get_one(programs, problem, tmp_path, monkeypatch):
    for name in programs:
        (tmp_path / name).write_text("#!/bin/sh\necho etcd Version: 3.5.9\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setattr(checks, "search_path", lambda: str(tmp_path))
    with pytest.raises(SystemExit, match=rf"(?s){problem}.*ETCD_BIN=\S+ make demo"):
        checks.require_etcd()


def test_only_a_server_at_the_demos_own_address_is_in_its_way():
    prefix = loopback_prefix()
    with socket.create_server((f"{prefix}.1", CLIENT_PORT)):
        checks.require_free_ports(f"{prefix}.2")
        with pytest.raises(SystemExit, match=r"(?s)2379: Address already in use.*stop it"):
            checks.require_free_ports(f"{prefix}.1")
