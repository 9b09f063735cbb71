"""Carries out decisions. Any of these can be cut short: the next observation shows what is left to do."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.backup import snapshot, v2
from etcd_agent.runtime.control.bootstrap import Bootstrapper
from etcd_agent.runtime.control.decision import Action, Decision
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS
from etcd_agent.runtime.files import replace
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import DiskState, LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Point

# etcd refuses to add a member for five seconds after the last one has connected.
ADD_SECONDS = 8
PROMOTE_SECONDS = 2
RETRY_SECONDS = 0.05

T = TypeVar("T")


class Actions:
    def __init__(self, local: LocalMember, vault: Vault, backups: Backups) -> None:
        self._local, self._vault, self._backups = local, vault, backups
        self._bootstrapper = Bootstrapper(local, vault)

    def perform(self, decision: Decision, seen: Observation, versioned: VersionedRecord | None) -> None:
        """Whatever relies on the record first writes over that very version, which fails if it is stale."""
        local = self._local
        match decision.action:
            case Action.BOOTSTRAP if versioned:
                self._bootstrapper.begin_generation(versioned)
            case Action.JOIN if versioned:
                self._join(seen, versioned)
            case Action.EVICT if versioned:
                self._vault.write(versioned, versioned.record.without_member(decision.target))
                self._remove(seen, decision.target)
            case Action.RELEASE if versioned:
                self._vault.write(versioned, versioned.record.with_stopped(seen.me))
            case Action.PROMOTE:
                self._promote(seen)
            case Action.RESTART:
                local.crashes += 1
                local.start()
            case Action.HAND_OVER:
                with local.connect() as etcd:
                    request = pb.MoveLeaderRequest(targetID=seen.listed[decision.target].id)
                    etcd.maintenance.MoveLeader(request, timeout=REQUEST_TIMEOUT_SECONDS)
            case Action.LEAVE:
                self._remove(seen, seen.me)
                local.discard()
            case Action.DISCARD:
                local.discard()
            case Action.RETIRE:
                self._retire(seen)
            case Action.SAVE:
                self._save()
            case Action.EXIT:
                local.stop()
                # Optional: it saves the peers from waiting for the roster.
                if (
                    local.disk is None
                    and seen.record
                    and seen.me in seen.record.members.keys() - seen.answering
                ):
                    self._vault.update(lambda record: record.with_stopped(seen.me))

    def _join(self, seen: Observation, versioned: VersionedRecord) -> None:
        local = self._local
        record = self._vault.write(versioned, versioned.record.with_member(seen.me, local.entry()))
        local.discard()
        request = pb.MemberAddRequest(peerURLs=[local.peer_url], isLearner=True)
        with local.connect(seen.leader) as etcd:
            members = _retrying(
                lambda: etcd.cluster.MemberAdd(request, timeout=REQUEST_TIMEOUT_SECONDS), ADD_SECONDS
            ).members
        names = {member.peerURLs[0]: member.name or f"{member.ID:x}" for member in members}
        names[local.peer_url] = local.me.name
        cluster = ",".join(f"{name}={url}" for url, name in names.items())
        local.save_disk_state(DiskState(generation=record.generation, initial_cluster=cluster))
        local.start()

    def _promote(self, seen: Observation) -> None:
        request = pb.MemberPromoteRequest(ID=seen.listed[seen.me].id)
        with self._local.connect(seen.leader) as etcd:
            _retrying(
                lambda: etcd.cluster.MemberPromote(request, timeout=REQUEST_TIMEOUT_SECONDS), PROMOTE_SECONDS
            )

    def _remove(self, seen: Observation, address: str) -> None:
        if member := seen.listed.get(address):
            with self._local.connect(seen.leader) as etcd:
                # Raft drops a change that meets another, and etcd would wait seven seconds for it.
                etcd.cluster.MemberRemove(pb.MemberRemoveRequest(ID=member.id), timeout=2)

    def _retire(self, seen: Observation) -> None:
        local, disk = self._local, self._local.disk
        assert disk
        auth = 0
        with local.connect() as etcd:
            if seen.leader == seen.me:  # In case a large disk cannot be uploaded in time.
                attempt("shipping the change log", self._backups.ship)
            if seen.leader:
                with contextlib.suppress(grpc.RpcError):
                    auth = etcd.auth_version()
            if local.config.v2 and seen.me in seen.voters:
                attempt("reading the v2 keys", lambda: replace(local.v2_keys, v2.read(etcd).encode()))
        local.save_disk_state(retired := disk.replace(retired=True, auth=auth))
        if local.stop() and seen.voters == {seen.me} and not local.config.v2:
            local.save_disk_state(retired.replace(complete=True))

    def _save(self) -> None:
        local, disk = self._local, self._local.disk
        assert disk
        local.stop()
        if local.v2_keys.exists():
            body = local.v2_keys.read_bytes()
            self._vault.put(V2Dump(disk.generation, v2.decode(body).index, now_ms()).key, body)
        try:
            revision = snapshot.revision(local.database)
        except snapshot.DataRefused as error:
            log("disk not saved", error=str(error))
            revision = -1
        # A learner that never caught up has nothing of this generation.
        if revision >= self._vault.read().record.find(disk.generation).start - 1:
            snapshot.append_checksum(local.database)
            revision = max(revision, 1)
            self._vault.upload(local.database, Snapshot(disk.generation, revision, disk.auth, now_ms()).key)
            log("disk saved", generation=disk.generation, revision=revision)
        sealed = {"sealed": Point(generation=disk.generation, revision=revision)} if disk.complete else {}
        self._vault.update(lambda record: record.with_stopped(local.me.address).replace(**sealed))
        local.discard()


def _retrying(call: Callable[[], T], seconds: float) -> T:
    """Repeats a membership change while etcd says that it is too early."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            early = any(
                words in str(error.details()) for words in ("unhealthy cluster", "in sync with leader")
            )
            if not early or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)
