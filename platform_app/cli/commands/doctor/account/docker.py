"""Checks that this machine can build the stacks' Docker images."""

import os
import re
import subprocess

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.deploying.not_made import NotMade

TIMEOUT_SECONDS = 30


def check_docker(deployment: Deployment) -> Results:
    wanted = {platform for stack in deployment.stacks for platform in stack.image_platforms}
    if not wanted:
        return
    program = os.environ.get("CDK_DOCKER", "docker")
    try:
        engine = _run(program, "info")
    except OSError as error:
        yield Problem(
            f"CDK builds the images with `{program}`, which cannot be run: {error.strerror}.",
            "Install Docker, or name a compatible program in the variable CDK_DOCKER.",
        )
        return
    if engine.returncode != 0:
        first_error_line = engine.stderr.strip().partition("\n")[0]
        yield Problem(
            f"`{program} info` fails: {first_error_line}",
            "Start Docker, and make sure that your user may use it.",
        )
        return
    native = _run(program, "version", "--format", "{{.Server.Os}}/{{.Server.Arch}}").stdout.strip()
    for platform in sorted(wanted - {"", native}):
        yield from _check_emulation(program, platform)


def _check_emulation(program: str, platform: str) -> Results:
    """Checks that Docker can build for `platform`, which is not this machine's own.

    The Dockerfiles have RUN steps, which need an emulator to run on another architecture.
    """
    listed = " ".join(re.findall(r"^Platforms:(.*)", _run(program, "buildx", "inspect").stdout, re.MULTILINE))
    if not listed.strip():
        yield NotMade(f"`{program} buildx inspect` does not say whether it can build for {platform}.")
    elif platform not in re.findall(r"[\w/]+", listed):
        architecture = platform.split("/")[1]
        yield Problem(
            f"Docker on this machine cannot build for {platform}.",
            f"Deploy from an {architecture} machine, or install QEMU's emulators, which are the package "
            "qemu-user-static on Debian and Ubuntu.",
        )


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"It gave no answer in {TIMEOUT_SECONDS} s.")
