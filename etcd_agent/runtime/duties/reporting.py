"""Emits each member's metrics and, on the leader, the cluster's metrics and the report for `status`."""

import time
from collections.abc import Mapping
from typing import Literal

from etcd_agent.runtime.duties.access import AccessKeeper
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.duties.metrics import Durations, Resources, Traffic, emit, emit_for_member
from etcd_agent.runtime.duties.prefix_restore import limits
from etcd_agent.runtime.duties.verifying import OVERDUE_SECONDS, due_at
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.memory import MemoryKills
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.survey import Answer, leads
from etcd_agent.runtime.names import Metric
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import REPORT_SECONDS, STATUS_KEY, MemberStatus, Status


class Reporter:
    def __init__(
        self,
        local: LocalMember,
        vault: Vault,
        observer: Observer,
        health: Health,
        secrets: ClientSecrets,
        backups: Backups,
        access: AccessKeeper,
        kills: MemoryKills,
    ) -> None:
        self._access, self._kills = access, kills
        self._local, self._vault, self._observer = local, vault, observer
        self._health, self._secrets, self._backups = health, secrets, backups
        # Only the thread that calls `report_member` uses these fields.
        self._durations, self._traffic, self._resources = Durations(), Traffic(), Resources()
        self._kills_reported = 0
        # Only the thread that calls `report_cluster` uses these fields.
        self._reported: object = None
        self._leader_id = 0

    def report_member(self) -> None:
        # Only a task that has become a member gets metrics under its own name, because CloudWatch bills each
        # name's metrics separately.
        if (used := self._resources.used()) and self._local.disk:
            emit_for_member(self._local.config.cluster, self._local.me.name, used)
        record = self._observer.last_record
        life = self._local.files.life_left()
        if self._health.leading:
            life = min(life, self._secrets.life_left())
        kills_before = self._kills_reported
        self._kills_reported = self._kills.total
        values: dict[Metric, float] = {
            Metric.MEMORY_KILLS: self._kills_reported - kills_before,
            Metric.HAS_LEADER: self._health.has_leader,
            Metric.LOSSY_RECOVERY: record is not None and record.recently_lossy(time.time()),
            Metric.CERTIFICATE_LIFE_LEFT: 100 * life,
        }
        try:
            if (process := self._local.process) and process.running:
                with self._local.connection() as etcd:
                    status = etcd.status()
                    values[Metric.QUOTA_USED] = 100 * status.dbSize / self._local.config.quota_bytes
                    values[Metric.BYTES_IN_USE] = status.dbSizeInUse
                    values[Metric.FREE_BYTES] = status.dbSize - status.dbSizeInUse
                    page = etcd.http.request("GET", "/metrics").data.decode()
                values |= self._durations.means(page) | self._traffic.counts(page, process)
        finally:
            emit(self._local.config.cluster, values)

    def report_cluster(self) -> None:
        record, answers = self._observer.last_record, self._observer.answers
        self._count_leader_change(answers)
        if not (self._health.leading and record and record.history):
            return
        # Report every REPORT_SECONDS, and at once when the generation, the members or `findings` change.
        replication = self._backups.replication
        findings = (self._backups.verification, self._access.problems(), replication and replication.problem)
        learners = {address: answer.status and answer.status.isLearner for address, answer in answers.items()}
        state = (record.generation, learners, findings, time.time() // REPORT_SECONDS)
        if state == self._reported:
            return
        self._reported = state
        status = self._status(record, answers)
        values = {
            Metric.VOTERS: len(status.voters),
            Metric.ZONE_HOLDS_QUORUM: status.zone_holds_quorum,
            Metric.BACKUP_AGE: time.time() - status.backed_up_at,
            Metric.BACKUP_UNPROVEN: status.backup_problem is not None,
            Metric.CORRUPT: "CORRUPT" in status.alarms,
            Metric.DATABASE_FULL: "NOSPACE" in status.alarms,
            Metric.CLIENT_PROBLEMS: len(status.client_problems),
            Metric.LEADER_CHANGES: 0,
        }
        if replication:
            values[Metric.REPLICA_BEHIND] = status.replica_problem is not None
        emit(self._local.config.cluster, values)
        self._vault.put(STATUS_KEY, status.model_dump_json().encode())

    def _count_leader_change(self, answers: Mapping[str, Answer]) -> None:
        """Emits one leader change if this member has just taken over from another leader.

        etcd's own counter is of no use here: every member counts each change, and a new member starts at one.
        """
        statuses = {address: answer.status for address, answer in answers.items() if answer.status}
        leaders = [
            (status.raftTerm, status.leader, address) for address, status in statuses.items() if leads(status)
        ]
        if leaders:
            previous_id = self._leader_id
            _, self._leader_id, address = max(leaders)  # A deposed leader can still claim an older Raft term.
            if address == self._local.me.address and previous_id not in (0, self._leader_id):
                emit(self._local.config.cluster, {Metric.LEADER_CHANGES: 1})

    def _status(self, record: Record, answers: Mapping[str, Answer]) -> Status:
        verification, replication = self._backups.verification, self._backups.replication
        due = due_at(self._local.config, record.history[-1], verification)
        snapshot_due = (self._backups.snapshot_at or time.time()) + self._local.config.snapshot_seconds
        # Take the commit index from the same round of answers as each member's applied index, so that later
        # writes do not show up as lag.
        statuses = [answer.status for answer in answers.values() if answer.status]
        committed = max((max(each.raftIndex, each.raftAppliedIndex) for each in statuses), default=0)
        with self._local.connection() as etcd:
            members = sorted(etcd.members(), key=lambda each: each.address)
            own = etcd.status()
            return Status(
                written_at=time.time(),
                generation=record.generation,
                revision=own.header.revision,
                wanted=self._local.config.members,
                quota_bytes=self._local.config.quota_bytes,
                members=tuple(
                    self._member(each, record, answers.get(each.address), committed) for each in members
                ),
                alarms=tuple(sorted({pb.AlarmType.Name(alarm.alarm) for alarm in etcd.alarms()})),
                backed_up_at=max(self._backups.complete_at, record.history[-1].began_at),
                backed_up_revision=self._backups.complete_through,
                verification=verification,
                verification_overdue=time.time() > due + OVERDUE_SECONDS,
                snapshot_overdue=time.time() > snapshot_due + OVERDUE_SECONDS,
                v2_index=self._backups.v2_index,
                replica_problem=replication.problem if replication else None,
                replicated_revision=replication.revision if replication else 0,
                client_problems=self._access.problems(),
                limits=limits(self._local.config, own),
            )

    def _member(self, member: Member, record: Record, answer: Answer | None, committed: int) -> MemberStatus:
        entry, status = record.members.get(member.address), answer and answer.status
        role: Literal["leader", "learner", "follower"]
        if member.address == self._local.me.address:  # Only the leader writes the status report.
            role = "leader"
        elif member.learner:
            role = "learner"
        else:
            role = "follower"
        return MemberStatus(
            name=entry.name if entry else f"{member.id:x}",
            address=member.address,
            zone=entry.zone if entry else "",
            version=status.version if status else "",
            role=role,
            answering=answer is not None,
            database_bytes=status.dbSize if status else 0,
            lag=committed - status.raftAppliedIndex if status else None,
        )
