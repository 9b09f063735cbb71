"""Stands in for building the agent's image: a Python that has only what the image's Dockerfile gives it."""

import atexit
import compileall
import json
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from importlib import metadata
from pathlib import Path

RELEASES = Path(__file__).parents[1] / "releases"

_built = {}
"""By the hash of the image's files. Most settings give the same image."""


def staged(assembly, part="etcd"):
    """The only image of a stack, from the files that synth staged for Docker."""
    (manifest,) = assembly.folder.glob(f"*-{part}.assets.json")
    ((digest, image),) = json.loads(manifest.read_text())["dockerImages"].items()
    if digest not in _built:
        _built[digest] = _build(assembly.folder / image["source"]["directory"])
    return _built[digest]


def released(archive):
    folder = _temporary()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return _build(folder)


def _build(context):
    """Returns the environment that runs it."""
    root = _temporary()
    dockerfile = (context / "Dockerfile").read_text()
    for pattern, target in re.findall(r"^COPY (?!--from)(\S+) /(\S+)$", dockerfile, re.MULTILINE):
        (root / target).mkdir(parents=True, exist_ok=True)
        if pattern == ".":
            shutil.copytree(context, root / target, dirs_exist_ok=True)
        else:
            for path in context.glob(pattern):
                shutil.copy(path, root / target)
    app = root / re.search(r"^ENV PYTHONPATH=/(\S+)$", dockerfile, re.MULTILINE)[1]
    compileall.compile_dir(app, quiet=1)

    venv.create(root / "python", symlinks=True)
    packages = root / "python/lib/python{}.{}/site-packages".format(*sys.version_info)
    for name in re.findall(r"^[\w-]+", (app / "requirements.txt").read_text(), re.MULTILINE):
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (packages / top).symlink_to(installed.locate_file(top))
    return {"PATH": str(root / "python/bin"), "PYTHONPATH": str(app)}


def _temporary():
    folder = Path(tempfile.mkdtemp(prefix="image-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
