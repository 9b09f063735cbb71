"""Runs the real CDK CLI, isolated from the developer's own AWS and CDK configuration."""

import os
import subprocess
import sys
from pathlib import Path

from tests.doctor.docker import docker
from tests.support import command
from tests.support.tools import ROOT, unavailable

APP = f"{sys.executable} {ROOT / 'app.py'}"
# The environment that turns on CDK's template validator. Loading the validator takes most of a synth's time,
# so only the tests of validation use it.
WITH_VALIDATOR = {"CDK_VALIDATION": "true"}


def program():
    path = ROOT / "node_modules/.bin/cdk"
    return path if path.exists() else unavailable("the CDK CLI is missing: run `make install`")


def cdk(*arguments, folder, environment=None, programs=Path(sys.executable).parent, succeeds=True):
    """Runs `cdk` in `folder` and returns its output.

    `succeeds` says whether the command must succeed or must fail. `programs` is a folder that is put first on
    the PATH.
    """
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "CDK_", "PYTEST"))
    }
    inherited.pop("PYTHONPATH", None)
    isolated = {
        "PATH": os.pathsep.join([str(programs), os.environ["PATH"]]),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_HOME": str(folder / ".cdk"),
        "CDK_VALIDATION": "false",
    }
    result = subprocess.run(
        [program(), "--no-notices", "--no-color", *arguments],
        cwd=folder,
        env=inherited | isolated | (environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-6000:]
    return result.stdout


def doctor(aws, *arguments, folder):
    """Runs `doctor` against the emulator, and returns its report.

    The command is expected to exit with status 1. The emulator lacks much that a real account has, so the
    report always lists some problems.
    """
    quiet = {"CDK_DISABLE_CLI_TELEMETRY": "true", "CDK_VALIDATION": "false"}
    return command.run(
        aws,
        "doctor",
        "--app",
        APP,
        *arguments,
        status=1,
        folder=folder,
        HOME=folder,
        CDK_DOCKER=docker(folder),
        **quiet,
    )
