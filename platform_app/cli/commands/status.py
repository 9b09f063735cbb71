"""`status`: the cluster's health, and what to do about each problem."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator

from etcd_agent.runtime.vault.notes import Note
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import Status, Verification
from platform_app.cli.terminal.text import mebibytes, moment, table
from platform_app.cli.vault.cluster import Cluster
from platform_app.cli.vault.findings import Findings, Problem


def status(cluster: Cluster, arguments: Namespace) -> int:
    findings = Findings.of(cluster)
    problems, report = list(findings.problems()), findings.report
    verdict = _verdict(findings, report, problems)
    if arguments.json:
        print(json.dumps(_summary(findings, report, verdict, problems), indent=2))
        return int(bool(problems))
    print(verdict)
    for text, next_step in problems:
        print(f"Problem: {text.removesuffix(f': {next_step}')}\n   Next: {next_step}")
    for rows in (_members(report), _agents(findings, report), _facts(findings, report)):
        if listed := list(rows):
            print()
            table(listed)
    return int(bool(problems))


def _verdict(findings: Findings, report: Status | None, problems: list[Problem]) -> str:
    if report is None:
        # With no word from any agent, the cluster may be serving while S3 is out of its reach.
        return "No leader." if findings.leaderless else "No leader is reporting."
    if report.alarms:
        return "Refusing writes."
    return "Serving, with problems." if problems else "All is well."


def _summary(findings: Findings, report: Status | None, verdict: str, problems: list[Problem]) -> object:
    last, members, loss = findings.last_report, report.members if report else (), findings.lossy_recovery
    return {
        "verdict": verdict,
        "healthy": not problems,
        "problems": [problem.text for problem in problems],
        "next_steps": dict(problems),
        "generation": findings.record.generation,
        "paused": findings.record.paused,
        "leader": next((member.name for member in members if member.role == "leader"), None),
        "report_is_current": report is not None,
        "reported_at": last and moment(last.written_at * 1000),
        "revision": last and last.revision,
        "database_bytes": last and last.database_bytes,
        "quota_bytes": last and last.quota_bytes,
        "backup_age_seconds": last and _age(last.backed_up_at),
        "verification": last and last.verification and _verification(last.verification),
        "lossy_recovery": loss and _loss(loss),
        "members": [member.model_dump() for member in members],
        "agents": [_note(note) for note in findings.notes],
    }


def _verification(result: Verification) -> dict[str, object]:
    return result.model_dump(include={"generation", "revision", "member", "problem"}) | {
        "at": moment(result.at * 1000)
    }


def _loss(generation: Generation) -> dict[str, object]:
    return {
        "at": moment(generation.began_at * 1000),
        "revision": generation.continues and generation.continues.revision,
        "as_of": generation.as_of and moment(generation.as_of * 1000),
    }


def _note(note: Note) -> dict[str, object]:
    return note.model_dump(include={"name", "address", "zone", "action", "reason", "failures"}) | {
        "at": moment(note.written_at * 1000)
    }


def _members(report: Status | None) -> Iterator[tuple[object, ...]]:
    if report:
        yield "MEMBER", "ADDRESS", "ZONE", "ROLE", "LAG", "VERSION", "DATABASE"
        for m in report.members:
            role, lag = m.role if m.answering else "silent", "-" if m.lag is None else m.lag
            yield m.name, m.address, m.zone, role, lag, m.version, mebibytes(m.database_bytes)


def _agents(findings: Findings, report: Status | None) -> Iterator[tuple[str, ...]]:
    """Those that wait or fail. With no report, also the rest of those that may be running etcd."""
    noted = {note.name for note in findings.notes}
    entries = {} if report else findings.record.members
    rest = {address: entry for address, entry in entries.items() if entry.name not in noted}
    if noted or rest:
        yield "AGENT", "ADDRESS", "SAYS"
    for note in findings.notes:
        yield note.name, note.address, f"{note.action}: {note.reason} ({_age(note.written_at)} s ago)"
        for task, error in note.failures.items():
            yield "", "", f"failed {task}: {' '.join(error.split())}"
    for address, entry in rest.items():
        yield entry.name, address, "its etcd has stopped" if entry.stopped else "nothing"


def _facts(findings: Findings, report: Status | None) -> Iterator[tuple[str, object]]:
    last = findings.last_report
    yield "Generation", findings.record.generation
    if report:
        yield "Reported", moment(report.written_at * 1000)
        yield "Revision", report.revision
        yield "Database", f"{mebibytes(report.database_bytes)} of {mebibytes(report.quota_bytes)}"
        yield "Last backup", f"{_age(report.backed_up_at)} s ago"
        yield "Verified", _verified(report.verification)
    elif last:
        when = f"{moment(last.written_at * 1000)}, {_age(last.written_at)} s ago"
        yield "Stale report", f"{when}, at revision {last.revision}"
    if findings.lossy_recovery:
        loss = _loss(findings.lossy_recovery)
        backed_up = f", backed up {loss['as_of']}" if loss["as_of"] else ""
        yield "Lossy recovery", f"{loss['at']}, to revision {loss['revision']}{backed_up}"


def _verified(result: Verification | None) -> str:
    if result is None:
        return "not yet"
    verdict = "FAILED" if result.problem else "passed"
    return f"{verdict} {moment(result.at * 1000)}, at revision {result.revision}"


def _age(seconds: float) -> int:
    return max(0, round(time.time() - seconds))
