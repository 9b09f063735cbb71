"""Runs a shell line on a pseudo-terminal, to test what an operator sees."""

import contextlib
import os
import pty
import re
import subprocess

from tests.support.command import PROGRAM, isolated_environment
from tests.support.tools import search_path

CONTROL = r"\x1b\[[\d;?]*[A-Za-z]"


def on_terminal(aws, line, typed="", **environment):
    """Runs the line and returns its raw output. `typed` is the answer if the command asks to confirm."""
    variables = isolated_environment(aws) | {"PATH": f"{PROGRAM.parent}:{search_path()}", "TERM": "xterm"}
    ours, theirs = pty.openpty()
    shell = ["setsid", "--ctty", "--wait", "bash", "-c", line]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    sent = b""
    with subprocess.Popen(shell, env=variables | environment, **streams):
        os.close(theirs)
        # Reading raises EIO once the command has closed the terminal.
        with os.fdopen(ours, "r+b", 0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(1 << 16):
                sent += chunk
                if sent.endswith(b"Type yes to go on: "):
                    terminal.write(f"{typed}\n".encode())
    return sent.decode()


def screen(sent):
    """Returns the text that a terminal shows after this output.

    Only two control sequences take effect: "cursor up" and "erase line", with which rich erases its progress.
    """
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
