"""Asks the vault, the members and the roster, and puts their answers into one observation."""

import contextlib
import time
from collections.abc import Callable

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.dns import DnsListing
from etcd_agent.runtime.member.inquiry import Inquiry
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.quota import outgrown
from etcd_agent.runtime.member.survey import Answer, Survey, leads
from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.roster.interface import Roster, Verdicts
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.objects import Conflict
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import Status, read_status

# A member that has not answered for this long is no longer assumed to be starting.
LONG_SILENCE_SECONDS = 30


class Observer:
    """Makes the loop's observations, and keeps the latest record and answers for the duties.

    Only the loop's thread writes. Any thread may read the public fields, which are replaced, never mutated.
    """

    def __init__(self, local: LocalMember, vault: Vault, roster: Roster, dns: DnsListing) -> None:
        self._local, self._vault, self._roster, self._dns = local, vault, roster, dns
        self._survey = Survey(local)
        self._record = Inquiry[tuple[VersionedRecord, Status | None]]("reading the record")
        self._verdicts = Inquiry[Verdicts]("asking the roster")
        self._silent_since: dict[int, float] = {}
        self._led_since: float | None = None
        self._members: tuple[Member, ...] = ()
        self._members_since = time.monotonic()
        self.versioned: VersionedRecord | None = None
        """The last record that could be read."""
        self.answers: dict[str, Answer] = {}
        """The answers that the members gave in the last pass, by address."""

    @property
    def last_record(self) -> Record | None:
        versioned = self.versioned
        return versioned.record if versioned else None

    @property
    def record_failure(self) -> str:
        return self._record.failure

    def observe(self, urgent: Callable[[], bool]) -> Observation:
        """Returns a new observation. While `urgent()` is true, a slow vault or roster counts as unknown."""
        local, me = self._local, self._local.me.address
        versioned, report = self._record.ask(self._read, urgent) or (None, None)
        self.versioned = versioned or self.versioned
        entries = self.versioned.record.members if self.versioned else {}

        # Members are found through the record and etcd's member lists, never through DNS. DNS lags, and
        # different answers at a first start would make different clusters.
        asked = {me, *entries}
        answers = self._survey.ask(asked)
        listed = {member.address for answer in answers.values() for member in answer.members}
        answers = answers | self._survey.ask(listed - asked)
        self.answers = answers
        statuses = {address: answer.status for address, answer in answers.items() if answer.status}
        # A deposed leader may still claim to lead, so the highest Raft term wins.
        leaders = [(status.raftTerm, address) for address, status in statuses.items() if leads(status)]
        leader = max(leaders)[1] if leaders else None
        self._led_since = (self._led_since or time.monotonic()) if leader == me else None
        view = answers.get(leader or me)
        members = (view.members or local.initial_members()) if view else ()
        now = time.monotonic()
        absent = [member for member in members if member.address not in answers]
        self._silent_since = {member.id: self._silent_since.get(member.id, now) for member in absent}
        if members != self._members:
            self._members, self._members_since = members, now

        active = {address: entry for address, entry in entries.items() if not entry.stopped}
        silent = active.keys() - answers.keys() - {me}
        return Observation(
            me=me,
            version=local.version,
            wanted=local.config.members,
            keeps_disk=self._roster.keeps_disk,
            outgrown=outgrown(local.config.quota_bytes, report, answers.values()),
            in_dns=self._dns.listed,
            settled_in_dns=self._dns.settled,
            disk_generation=local.disk.generation if local.disk else None,
            retired=local.disk is not None and local.disk.retired,
            running=local.running,
            crashes=local.crashes,
            failures=local.failures,
            outdated_for=now - local.outdated_at if local.outdated_at else None,
            declaration=local.config.declaration,
            crl_number=local.crl_number,
            client_port_closed=local.client_port_closed,
            answering=frozenset(answers),
            serving=frozenset(statuses),
            long_silent=frozenset(
                member.address
                for member in absent
                if now - self._silent_since[member.id] > LONG_SILENCE_SECONDS
            ),
            leader=leader,
            leading_for=time.monotonic() - self._led_since if self._led_since else 0,
            members=members,
            members_for=now - self._members_since,
            entered_at={address: entry.entered_at for address, entry in entries.items()},
            record=versioned.record if versioned else None,
            verdicts=self._verdicts.ask(lambda: self._roster.judge(active, silent), urgent),
        )

    def _read(self) -> tuple[VersionedRecord, Status | None]:
        """Returns the record and the leader's report, after repairing a deleted or overwritten record.

        The report is read only while this member has no data, to compare its quota with the cluster's.
        """
        versioned, disk = self._vault.read(), self._local.disk
        if slip := versioned.slip:
            with contextlib.suppress(Conflict):
                self._vault.write_back(versioned)
                log("record repaired", cause=slip)
            versioned = self._vault.read()
        if disk and versioned.record.generation < disk.generation:
            raise AgentError(f"{RECORD_KEY} is older than this member's data: {RUN_REPAIR}")
        return versioned, None if disk else read_status(self._vault)
