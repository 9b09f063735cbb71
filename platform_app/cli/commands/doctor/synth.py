"""Runs `cdk synth` without changing the project's folder."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from platform_app.cli.commands.doctor.assembly import Stack, read_stacks
from platform_app.cli.commands.doctor.results import Problem
from platform_app.cli.deploying.project import CONFIG, LOOKUPS, read_config

# How many lines of a failed synth's output the report shows.
LAST_LINES = 30


def synthesize(app: str, cli_context: Mapping[str, str], profile: str | None) -> list[Stack] | Problem:
    """Runs `cdk synth`, and returns the stacks, or a Problem if the synth fails.

    The CDK CLI saves its lookups to cdk.context.json in its working folder. To leave the project unchanged,
    the CLI runs in a temporary folder with copies of the configuration, and only the app runs in the
    project's folder.
    """
    folders = [os.environ.get("PATH", ""), Path(sys.executable).parent, Path.cwd() / "node_modules/.bin"]
    path = os.pathsep.join(str(folder) for folder in folders)
    if not (cdk := shutil.which("cdk", path=path)):
        return Problem(
            "The CDK CLI is not on the PATH.",
            "In a clone, run `make synth` and `source .venv/bin/activate`. Elsewhere, run "
            "`npm install --global aws-cdk`.",
        )
    config = read_config(Path(CONFIG))
    config.pop("build", None)
    config["app"] = f"cd {shlex.quote(str(Path.cwd()))} && {app}"
    options = ["--quiet", "--no-notices", "--no-color"]
    options += [f"--context={key}={value}" for key, value in cli_context.items()]
    options += [f"--profile={profile}"] if profile else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / CONFIG).write_text(json.dumps(config))
        (folder / LOOKUPS).write_text(json.dumps(read_config(Path(LOOKUPS))))
        result = subprocess.run(
            [Path(cdk).absolute(), "synth", *options, f"--output={folder / 'cdk.out'}"],
            cwd=folder,
            env=os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if result.returncode == 0:
            return read_stacks(folder / "cdk.out")
    end = "\n".join(result.stdout.strip().splitlines()[-LAST_LINES:])
    return Problem(f"`cdk synth` fails:\n{end}", "Fix that first. `cdk synth` prints all of its output.")
