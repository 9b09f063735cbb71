"""Replays the commands of the manual on one cluster, and compares their output with the pages'."""

import math
import re
import shlex
import subprocess
import time

import pytest

from etcd_agent.runtime.vault.catalog import Segment
from etcd_agent.runtime.vault.status import read_status
from tests.support import command
from tests.support.manual import Command, commands
from tests.support.tools import ROOT, need_root, tool

# The pages tell one story in this order. It begins after the writes that `make_the_mistake` makes.
PAGES = ("past.md", "operating.md", "restoring.md")

NO_AWS = "it deploys to AWS"
NO_SECOND_REGION = "it needs stacks in a second region, and test_replica.py covers that move"
CANNOT_RUN = {
    "docker image rm public.ecr.aws/docker/library/python:3.11-slim-bookworm": "it would change your Docker",
    "cdk deploy --all": NO_AWS,
    "export AWS_REGION=eu-central-1": NO_SECOND_REGION,
    "etcd-eks-platform export --stack prod-etcd-replica --region eu-central-1 last.db": NO_SECOND_REGION,
    "cdk deploy --all -c settings=prod.yaml -c region=eu-central-1 -c etcd.replica_region=null": NO_AWS,
    "etcd-eks-platform restore --stack prod-etcd --region eu-central-1 --file last.db": NO_SECOND_REGION,
}

QUESTION = "Type yes to go on: "
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
# What differs from one run to the next. Revisions, counts of keys and the sizes of values must match exactly.
VARYING = {
    "TIME": TIME,
    "AGE": r"\d+ s ago",
    "SIZE": r"[\d.]+ MiB|\d+%|\d+ segments",
    "ACCOUNT": r"\b\d{12}\b",
    "TASK": r"\b[0-9a-f]{32}\b",
    "ADDRESS": r"\b\d+(\.\d+){3}\b",
    "ZONE": r"\bus-east-1[a-z]\b",
    "RELEASE": r"\b3\.\d+\.\d+\b",
}


def examples():
    for page in PAGES:
        for line, shown in commands(ROOT / "docs" / page):
            yield Command(shlex.join(shlex.split(line, comments=True)), shown)


def masked(output):
    for name, pattern in VARYING.items():
        output = re.sub(pattern, f"<{name}>", output)
    # The width of a column depends on what is in it.
    return "".join(" ".join(line.split()) + "\n" for line in output.splitlines())


def matches(shown, printed):
    parts = re.split(r"^\.\.\.\n", masked(shown), flags=re.MULTILINE)
    return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, parts)), masked(printed)) is not None


def run(bed, line):
    """Returns what a terminal would show. Fails unless the line succeeds."""
    match shlex.split(line):
        case ["etcdctl", *arguments]:
            return bed.etcdctl(*arguments).stdout
        case ["etcd-eks-platform", *arguments]:
            return command.run(bed.aws, *arguments, answer="yes\n").replace(QUESTION, f"{QUESTION}yes\n")
    pytest.fail(f"The drill cannot run `{line}`: add it to CANNOT_RUN, with the reason.")


def wait_for_the_backup(bed):
    """The commands read the backup, which lags behind the last write. Returns that write's revision."""
    revision = bed.status(bed.settle().leader()).header.revision

    def backed_up():
        snapshots = [snapshot.revision for snapshot in bed.snapshots()]
        return snapshots and max(snapshots + [segment.last for segment in bed.segments()]) >= revision

    bed.until(backed_up, f"a backup of revision {revision}")
    return revision


def make_the_mistake(bed):
    wait_for_the_backup(bed)
    bed.etcdctl("put", "/orders/limit", "100")
    bed.etcdctl("put", "/orders/currency", "EUR")
    wait_for_the_backup(bed)
    # `--time` tells whole seconds apart, so the mistake must be backed up in a later second.
    second = math.ceil(bed.segments()[-1].time_ms / 1000)
    bed.until(lambda: time.time() > second, "the next second")
    bed.etcdctl("del", "/orders/limit")
    bed.etcdctl("put", "/orders/limti", "500")
    bed.etcdctl("put", "/billing/plan", "gold")


def prepare(bed, line):
    """Brings about the situation in which the page runs the line."""
    revision = wait_for_the_backup(bed)
    if line == "etcd-eks-platform usage":
        bed.until(lambda: read_status(bed.vault), "the leader's first report")
    elif line == "etcd-eks-platform status":

        def verified():
            verification = read_status(bed.vault).verification
            return verification and verification.revision == revision

        bed.until(verified, "a report that the last write is verified")
    elif line == "etcd-eks-platform repair":
        bed.vault.delete([next(Segment.listed(bed.vault, 1)).key])


def connect_from_a_shell(bed):
    """Runs the steps in one shell, because the first sets variables for the rest."""
    bed.until(bed.dns.addresses, "the member's DNS record")
    steps = list(commands(ROOT / "docs/connecting.md"))
    environment = command.isolated_environment(bed.aws)
    environment["PATH"] += f":{command.PROGRAM.parent}"

    shell = bed.network.command([tool("bash"), "-ec", "\n".join(step.line for step in steps)])
    printed = subprocess.check_output(shell, env=environment, cwd=bed.folder, text=True)

    assert printed == "".join(step.shown for step in steps) != ""


@pytest.mark.drill
def test_the_pages_commands_succeed_and_print_what_the_pages_show(new_bed, monkeypatch):
    need_root()  # A client finds the members by DNS.
    # The first verification would otherwise come after a minute.
    bed = new_bed({"AGENT_VERIFY_SECONDS": "5"}, stack_name="platform-etcd", members=1).start(writing=False)
    monkeypatch.chdir(bed.folder)
    make_the_mistake(bed)

    real_times = {}
    for line, shown in examples():
        if line in CANNOT_RUN:
            continue
        prepare(bed, line)
        # A reader copies a time from earlier output, so the drill does the same.
        printed = run(bed, re.sub(TIME, lambda found: real_times[found[0]], line))
        if shown is not None:
            assert matches(shown, printed), f"The page shows:\n$ {line}\n{shown}\nIt printed:\n{printed}"
            real_times.update(zip(re.findall(TIME, shown), re.findall(TIME, printed), strict=True))

    connect_from_a_shell(bed)


def test_every_line_that_the_drill_skips_is_still_in_the_pages():
    assert CANNOT_RUN.keys() <= {example.line for example in examples()}
