"""Creates the lines that the user pastes, and the scripts in the demo's folder that those lines run.

Each script starts its program with only the demo's variables, so nothing in the user's shell can redirect the
program. The lines name the scripts by path, never through PATH or an alias. Once the demo has ended, the
lines therefore fail, and cannot reach a real account or a real etcd.
"""

import shlex
import sys

from etcd_agent.runtime.files import replace
from etcd_agent.runtime.names import CLIENT_PORT
from tests.demo import ask
from tests.support import command

# These lines contain no shell comments, because an interactive zsh would treat those as arguments.
LINES = """\
demo={folder}
$demo/etcdctl put /config/colour blue
$demo/etcdctl del /config/colour
$demo/wait
$demo/etcd-eks-platform history /config/ --stack {stack}
$demo/etcd-eks-platform restore --prefix /config/ --revision {revision} --yes --stack {stack}
$demo/kill leader && $demo/wait
$demo/etcd-eks-platform status --stack {stack}
$demo/kill all && $demo/wait
$demo/etcd-eks-platform status --stack {stack}
$demo/etcdctl get /config/colour
"""


def lines_to_paste(bed):
    folder = _quoted(bed.folder)
    next_revision = bed.status(bed.leader()).header.revision + 1
    lines = LINES if folder == str(bed.folder) else LINES.replace("$demo", '"$demo"')
    return lines.format(folder=folder, stack=bed.stack.name, revision=next_revision)


def write_scripts(bed, etcd_folder):
    settings = command.isolated_environment(bed.aws) | {"TMPDIR": bed.folder}
    variables = _quoted(*(f"{name}={value}" for name, value in settings.items()))
    _write_script(bed.folder / "etcd-eks-platform", f"{variables} {_quoted(command.PROGRAM)}")

    write_endpoints(bed)
    _write_script(
        bed.folder / "etcdctl",
        f'ETCDCTL_ENDPOINTS="$endpoints" {_quoted(etcd_folder / "etcdctl", *bed.tls_flags())}',
        before=f"read -r endpoints <{_quoted(bed.folder / 'endpoints')}",
    )
    for name in ("kill", "wait"):
        program = _quoted(sys.executable, "-I", ask.__file__, name)
        _write_script(bed.folder / name, program, before=f"cd {_quoted(bed.folder)}")


def write_endpoints(bed):
    """Writes the healthy members' URLs to the file that the demo's etcdctl reads in place of DNS.

    If no member is healthy, the old list stays, because etcdctl would use 127.0.0.1:2379 for an empty one.
    """
    if healthy := [task for task in bed.tasks if task.healthy]:
        path = bed.folder / "endpoints"
        line = ",".join(f"https://{task.address}:{CLIENT_PORT}" for task in healthy) + "\n"
        if not path.exists() or path.read_text() != line:
            replace(path, line.encode())


def _write_script(path, program, before=""):
    path.write_text(f'#!/bin/sh\nset -e\n{before}\nexec env -i TERM="$TERM" {program} "$@"\n')
    path.chmod(0o700)


def _quoted(*words):
    return shlex.join(map(str, words))
