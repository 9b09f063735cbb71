"""Runs the installed `etcd-eks-platform` command against the emulator."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.tools import search_path

PROGRAM = Path(sys.executable).with_name("etcd-eks-platform")


def run(aws, *arguments, status=0, answer="", folder=None, **environment):
    """Returns what it printed. With `status` None, any exit status will do."""
    isolated = {
        "PATH": search_path(),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=isolated | aws.environment() | environment,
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
