"""The `status` command, which shows the cluster's health and what to do about each problem."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator

from etcd_agent.runtime.vault.notes import Note
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import Status, Verification
from platform_app.cli.terminal.text import mebibytes, moment, table
from platform_app.cli.vault.cluster import Cluster
from platform_app.cli.vault.findings import Findings, HealthProblem


def status(cluster: Cluster, arguments: Namespace) -> int:
    findings = Findings.of(cluster)
    problems = list(findings.problems())
    report = findings.report
    verdict = _verdict(findings, report, problems)
    if arguments.json:
        print(json.dumps(_summary(findings, report, verdict, problems), indent=2))
        return 1 if problems else 0
    print(verdict)
    for text, next_step in problems:
        print(f"Problem: {text.removesuffix(f': {next_step}')}\n   Next: {next_step}")
    for rows in (_member_rows(report), _agent_rows(findings, report), _fact_rows(findings, report)):
        if listed := list(rows):
            print()
            table(listed)
    return 1 if problems else 0


def _verdict(findings: Findings, report: Status | None, problems: list[HealthProblem]) -> str:
    if report is None:
        # Say "No leader" only if the agents confirm it. Otherwise the cluster may still be serving, and
        # merely unable to reach S3.
        return "No leader." if findings.leaderless else "No leader is reporting."
    if report.alarms:
        return "Refusing writes."
    return "Serving, with problems." if problems else "All is well."


def _summary(
    findings: Findings, report: Status | None, verdict: str, problems: list[HealthProblem]
) -> object:
    last = findings.last_report
    members = report.members if report else ()
    loss = findings.lossy_recovery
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
        "backup_age_seconds": last and _seconds_since(last.backed_up_at),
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


def _member_rows(report: Status | None) -> Iterator[tuple[object, ...]]:
    if report:
        yield "MEMBER", "ADDRESS", "ZONE", "ROLE", "LAG", "VERSION", "DATABASE"
        for member in report.members:
            role = member.role if member.answering else "silent"
            lag = "-" if member.lag is None else member.lag
            yield (
                member.name,
                member.address,
                member.zone,
                role,
                lag,
                member.version,
                mebibytes(member.database_bytes),
            )


def _agent_rows(findings: Findings, report: Status | None) -> Iterator[tuple[str, ...]]:
    """Yields a table of the agents that have published a note, such as those that are waiting or failing.

    If no leader is reporting, the table also lists the record's other members, which may be running etcd.
    """
    noted = {note.name for note in findings.notes}
    entries = {} if report else findings.record.members
    rest = {address: entry for address, entry in entries.items() if entry.name not in noted}
    if noted or rest:
        yield "AGENT", "ADDRESS", "SAYS"
    for note in findings.notes:
        yield (
            note.name,
            note.address,
            f"{note.action}: {note.reason} ({_seconds_since(note.written_at)} s ago)",
        )
        for task, error in note.failures.items():
            yield "", "", f"failed {task}: {' '.join(error.split())}"
    for address, entry in rest.items():
        yield entry.name, address, "its etcd has stopped" if entry.stopped else "nothing"


def _fact_rows(findings: Findings, report: Status | None) -> Iterator[tuple[str, object]]:
    last = findings.last_report
    yield "Generation", findings.record.generation
    if report:
        yield "Reported", moment(report.written_at * 1000)
        yield "Revision", report.revision
        yield "Database", f"{mebibytes(report.database_bytes)} of {mebibytes(report.quota_bytes)}"
        yield "Last backup", f"{_seconds_since(report.backed_up_at)} s ago"
        yield "Verified", _verified(report.verification)
    elif last:
        when = f"{moment(last.written_at * 1000)}, {_seconds_since(last.written_at)} s ago"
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


def _seconds_since(timestamp: float) -> int:
    return max(0, round(time.time() - timestamp))
