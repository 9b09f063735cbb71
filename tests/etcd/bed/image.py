"""Simulates an image build without Docker: the result is a Python with only what the Dockerfile installs."""

import atexit
import compileall
import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

RELEASES = Path(__file__).parents[1] / "releases"
BUILDERS_UMASK = 0o022

_built = {}
"""The images built so far, by the hash of their files. Most settings give the same image."""


@dataclass(frozen=True)
class Image:
    environment: dict
    folders: list
    """The folders that the image's Python reads, apart from the system's folders."""
    volumes: dict
    """The user, group and mode of each volume that the Dockerfile declares, by path."""


def staged(assembly, part="etcd"):
    """Returns the image of the stack `part`, built from the files that synth staged for Docker."""
    (manifest,) = assembly.folder.glob(f"*-{part}.assets.json")
    ((digest, image),) = json.loads(manifest.read_text())["dockerImages"].items()
    if digest not in _built:
        _built[digest] = _build(strictly_staged(assembly.folder / image["source"]["directory"]))
    return _built[digest]


@functools.cache
def released(archive):
    """Returns the image built from a released agent's archive.

    The files keep their world-readable modes, because an archived Dockerfile may not set the modes itself.
    """
    folder = temporary()
    subprocess.run(["tar", "--preserve-permissions", "-xf", archive, "-C", folder], check=True)
    return _build(folder)


@functools.cache
def etcd_programs(folder):
    """Copies the etcd programs in `folder` to a new folder in which any user can run them, and returns it."""
    copies = temporary()
    for program in Path(folder).glob("etcd*"):
        if program.is_file():
            shutil.copyfile(program, copies / program.name).chmod(0o755)
    return copies


def strictly_staged(context):
    """Returns a copy of the build context that only its owner can read, as after a synth under umask 077."""
    copy = shutil.copytree(context, temporary() / "context")
    subprocess.run(["chmod", "-R", "go=", copy], check=True)
    return copy


def base_images(context, arguments):
    """Returns the base images that the Dockerfile pulls when it is given these build arguments."""
    references = _instructions(context, r"FROM (\S+).*")
    expand = functools.partial(re.sub, r"\$\{(\w+)(?::-(.*?))?\}", lambda it: arguments.get(it[1], it[2]))
    return [expand(reference) for reference in references]


def copy_files(context):
    """Runs the Dockerfile's COPY, chmod and compileall steps. Returns the folder that stands for `/`."""
    root = temporary()
    run = functools.partial(subprocess.run, check=True, cwd=root, umask=BUILDERS_UMASK)
    for instruction, text in _instructions(context, r"(COPY|RUN) (?!--from)(.+)"):
        for step in text.replace(" /", " ./").split(" && "):
            match instruction, step.split():
                case "COPY", [*patterns, target]:
                    found = [[f"{context}/."] if each == "." else context.glob(each) for each in patterns]
                    run(["mkdir", "-p", target])
                    run(["cp", "-Rp", *(path for paths in found for path in paths), target])
                case "RUN", ["chmod", *_] as words:
                    run(words)
                case "RUN", ["python", "-m", "compileall", *arguments]:
                    run([sys.executable, "-m", "compileall", *arguments])
    return root


def temporary():
    """Returns a new folder that any user can enter, and that is removed when this process exits."""
    folder = Path(tempfile.mkdtemp(prefix="image-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)
    return folder


def _build(context):
    root = copy_files(context)
    (path,) = _instructions(context, r"ENV PYTHONPATH=/(\S+)")
    python = _python((root / path / "requirements.txt").read_text())
    made = _instructions(context, r"RUN .*install -d -o (\d+) -g (\d+) -m (\d+) (\S+)")
    declared = _instructions(context, r"VOLUME (\S+)")
    interpreter = [Path(sys._base_executable).parent, sys.base_prefix, Path(sys.base_prefix).resolve()]
    return Image(
        environment={"PATH": str(python / "bin"), "PYTHONPATH": str(root / path)},
        folders=[root, python, *interpreter],
        volumes={at: (int(uid), int(gid), int(mode, 8)) for uid, gid, mode, at in made if at in declared},
    )


@functools.cache
def _python(requirements):
    """Returns a virtual environment that has only the packages in `requirements`.

    The packages are copied, not linked, because the image's user may be unable to read the checkout.
    """
    folder = temporary()
    venv.create(folder, symlinks=True)
    packages = folder / "lib/python{}.{}/site-packages".format(*sys.version_info)
    sources = {
        installed.locate_file(top)
        for installed in map(metadata.distribution, re.findall(r"^[\w-]+", requirements, re.MULTILINE))
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
    }
    # Preserve timestamps, because Python ignores a .pyc file if its source's modification time has changed.
    subprocess.run(["cp", "-RL", "--preserve=timestamps", *sources, packages], check=True)
    # Compile the top-level modules now. They were copied without their .pyc files, and Python cannot write
    # those later, because the container's root is read-only.
    compileall.compile_dir(packages, maxlevels=0, quiet=1)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


def _instructions(context, pattern):
    (dockerfile,) = context.rglob("Dockerfile")
    return re.findall(f"^{pattern}$", dockerfile.read_text(), re.MULTILINE)
