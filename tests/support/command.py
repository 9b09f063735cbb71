"""Runs the installed `etcd-eks-platform` command against the emulator."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.tools import search_path

PROGRAM = Path(sys.executable).with_name("etcd-eks-platform")


def isolated_environment(aws):
    """Returns a complete environment for the command, in which the only AWS to reach is the emulator."""
    no_profiles = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return {"PATH": search_path()} | no_profiles | aws.environment()


def run(aws, *arguments, status=0, answer="", folder=None, **environment):
    """Runs the command, asserts its exit status, and returns its stdout and stderr as one text.

    `status=None` accepts any exit status. `answer` is the command's standard input.
    """
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=isolated_environment(aws) | environment,
        cwd=folder,
        input=answer,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert "Traceback" not in result.stdout, result.stdout
    assert status in (None, result.returncode), result.stdout
    return result.stdout
