"""The CDK project in the current folder: its context, and a synth that leaves the folder as it was."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platform_app.cli.cluster import CommandError
from platform_app.cli.doctor.assembly import Stack, read_stacks
from platform_app.cli.doctor.results import Problem

CONFIG, LOOKUPS = "cdk.json", "cdk.context.json"
LAST_LINES = 30


def context(given: Mapping[str, str]) -> dict[str, Any]:
    """What the CDK CLI gives the app, with `given` as its `-c` options."""
    users, projects = (_read(path).get("context", {}) for path in (Path.home() / f".{CONFIG}", Path(CONFIG)))
    return {**users, **_read(Path(LOOKUPS)), **projects, **given}


def configured(option: str) -> str | None:
    """What the CDK CLI uses when it is not given this option, such as `app` or `profile`."""
    return _read(Path(CONFIG)).get(option) or _read(Path.home() / f".{CONFIG}").get(option)


def synthesize(app: str, given: Mapping[str, str], profile: str | None) -> list[Stack] | Problem:
    """The CLI saves its lookups in the folder that it runs in, so it runs in another one than the app."""
    folders = [os.environ.get("PATH", ""), Path(sys.executable).parent, Path.cwd() / "node_modules/.bin"]
    path = os.pathsep.join(str(folder) for folder in folders)
    if not (cdk := shutil.which("cdk", path=path)):
        return Problem(
            "The CDK CLI is not on the PATH.",
            "In a clone, run `make synth` and `source .venv/bin/activate`. Elsewhere, run "
            "`npm install --global aws-cdk`.",
        )
    config = _read(Path(CONFIG))
    config.pop("build", None)
    config["app"] = f"cd {shlex.quote(str(Path.cwd()))} && {app}"
    options = ["--quiet", "--no-notices", "--no-color"]
    options += [f"--context={key}={value}" for key, value in given.items()]
    options += [f"--profile={profile}"] if profile else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / CONFIG).write_text(json.dumps(config))
        (folder / LOOKUPS).write_text(json.dumps(_read(Path(LOOKUPS))))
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
    return Problem(f"`cdk synth` fails:\n{end}", "Mend that first. `cdk synth` prints all of its output.")


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise CommandError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("context", {}), dict):
        raise CommandError(f'{path} must hold a JSON object, such as {{"context": {{}}}}')
    return content
