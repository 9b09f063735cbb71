"""Runs a shell line as an operator does, on a terminal."""

import contextlib
import os
import pty
import re
import subprocess

from tests.support.command import PROGRAM, isolated_environment
from tests.support.tools import search_path

CONTROL = r"\x1b\[[\d;?]*[A-Za-z]"


def on_terminal(aws, line, typed="", **environment):
    """Returns all that was sent to the terminal. `typed` is the answer to the command's question."""
    variables = isolated_environment(aws) | {"PATH": f"{PROGRAM.parent}:{search_path()}", "TERM": "xterm"}
    ours, theirs = pty.openpty()
    shell = ["setsid", "--ctty", "--wait", "bash", "-c", line]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    sent = b""
    with subprocess.Popen(shell, env=variables | environment, **streams):
        os.close(theirs)
        with os.fdopen(ours, "r+b", 0) as terminal, contextlib.suppress(OSError):  # EIO marks the end.
            while chunk := terminal.read(1 << 16):
                sent += chunk
                if sent.endswith(b"Type yes to go on: "):
                    terminal.write(f"{typed}\n".encode())
    return sent.decode()


def screen(sent):
    """What a terminal shows in the end. It knows the controls with which rich erases its display."""
    lines, row = [""], 0
    for piece in re.split(f"({CONTROL}|\r|\n)", sent):
        if piece == "\n":
            row += 1
            lines += [""] * (row == len(lines))
        elif piece == "\x1b[1A":
            row -= 1
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[row] += piece
    return "\n".join(lines).rstrip("\n") + "\n"
