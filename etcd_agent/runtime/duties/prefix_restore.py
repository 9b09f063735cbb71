"""Carries out `restore --prefix`: the leader writes the old values back with ordinary transactions.

The leader saves a checkpoint in the record about once a second. A new leader resumes from the checkpoint, and
skips every key that has changed since then, so that no change is applied twice.
"""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Mapping, Set
from pathlib import Path

import grpc

from etcd_agent.runtime.backup import changes
from etcd_agent.runtime.backup.changelog import Gap
from etcd_agent.runtime.backup.watch import Reader
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.duties.shipping import LONGEST_LAG_REVISIONS
from etcd_agent.runtime.errors import AgentError, Corrupt, describe
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS as TIMEOUT
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.record import PrefixRestore
from etcd_agent.runtime.vault.status import Limits

CHECKPOINT_SECONDS = 1
# The record lists at most this many of the changes that were skipped, so that the record stays small.
LEFT_LISTED = 100
# A restore may fill the database up to this share of the quota, which leaves room for the clients' writes.
FULLEST = 0.95


class NoRoom(AgentError):
    """The next batch of changes would fill the database beyond `FULLEST`."""


def limits(config: AgentConfig, status: pb.StatusResponse) -> Limits:
    """Returns the largest transaction that etcd accepts, and how many bytes a restore may still add."""
    return Limits(
        transaction_operations=config.tuning.max_txn_ops,
        request_bytes=config.tuning.max_request_kib << 10,
        room_bytes=max(0, int(FULLEST * config.quota_bytes) - status.dbSize),
    )


class PrefixRestorer:
    """Runs the record's prefix restore while this member leads. Only one thread uses an instance."""

    def __init__(self, local: LocalMember, vault: Vault, observer: Observer, health: Health) -> None:
        self._local, self._vault, self._observer, self._health = local, vault, observer, health
        self._stored: PrefixRestore | None = None
        """The request as this member last read it from the record or wrote it there."""

    def carry_out(self) -> None:
        cached = self._observer.last_record
        if not (self._health.leading and cached and cached.restoring_prefix):
            return
        record = self._vault.read().record
        self._stored = request = record.restoring_prefix
        if request is None:
            return
        if record.generation != request.generation:
            # The restore cannot resume, because the new generation may lack the keys already written.
            self._fail("the cluster began a new generation meanwhile")
            return
        try:
            with (
                tempfile.TemporaryDirectory(dir=self._local.scratch) as folder,
                self._local.connect() as etcd,
            ):
                path = Path(folder, "changes")
                self._vault.download(request.upload, path)
                self._write(etcd, request, path)
        except Gap:
            self._fail("it was interrupted for so long that the leader cannot tell which keys it has written")
        except NoRoom:
            self._fail("more keys would fill the database, which would refuse every client's writes")
        except (Corrupt, Missing):
            self._fail(f"{request.upload} is damaged or missing")
        except grpc.RpcError as error:
            invalid = error.code() == grpc.StatusCode.INVALID_ARGUMENT
            if not (invalid or "space exceeded" in str(error.details())):
                raise  # The error may be temporary, as in a change of leader, so a later pass tries again.
            self._fail(describe(error))

    def _write(self, etcd: Etcd, request: PrefixRestore, path: Path) -> None:
        """Applies the remaining changes in the file at `path`, one batch in each transaction."""
        config = self._local.config
        ttls = changes.header(path).leases
        status = etcd.status()
        if request.began_after is None:
            revision = status.header.revision
            request = request.replace(began_after=revision, noted_after=revision)
            touched: set[bytes] = set()
        else:
            touched = self._touched_since(request.noted_after, status)
        if not self._checkpoint(request):
            return
        noted_at = time.monotonic()
        rest = itertools.islice(changes.read(path), request.done, None)
        room = limits(config, status).room_bytes
        for batch in changes.batches(rest, limits(config, status)):
            self._local.require_generation(request.generation)
            # Use the lower of two estimates of the room. The running count misses the clients' writes, and
            # the size that etcd reports misses the most recent writes.
            room = min(room, limits(config, status).room_bytes) - changes.added_bytes(batch)
            if room < 0:
                raise NoRoom
            left = _apply(etcd, dict(enumerate(batch, request.done)), ttls, touched)
            status = etcd.status()
            request = request.replace(
                done=request.done + len(batch),
                left=request.left + len(left),
                first_left=(*request.first_left, *left)[:LEFT_LISTED],
            )
            if time.monotonic() - noted_at > CHECKPOINT_SECONDS:
                # `touched` may hold keys that an earlier attempt wrote and this one has not reached yet. Keep
                # the old `noted_after` in that case, so that the next leader also finds those writes.
                if not touched:
                    request = request.replace(noted_after=status.header.revision)
                if not (self._checkpoint(request) and self._health.leading):
                    return
                noted_at = time.monotonic()
        if self._checkpoint(request.replace(ended=True)):
            log("prefix restored", changes=request.done, left=request.left, began_after=request.began_after)

    def _touched_since(self, revision: int, status: pb.StatusResponse) -> set[bytes]:
        """Returns the keys that were written or deleted after `revision`. Raises Gap if that is unknown.

        Comparing `mod_revision` is not enough to resume safely. A key that an earlier attempt restored, and
        that a client then deleted, looks the same as a key that has not been restored yet.
        """
        if status.header.revision - revision > LONGEST_LAG_REVISIONS:
            raise Gap
        with contextlib.closing(Reader(self._local.connect, self._local.scratch)) as reader:
            return {event.kv.key for event in reader.read(revision + 1, status)}

    def _checkpoint(self, request: PrefixRestore) -> bool:
        """Saves the progress in the record.

        Returns False if the restore was cancelled, or if another leader has taken it over.
        """
        before = self._stored
        assert before
        if self._vault.update(lambda now: now.with_prefix_restore(before, request)).prefix_restore != request:
            return False
        self._stored = request
        return True

    def _fail(self, cause: str) -> None:
        assert self._stored
        if self._checkpoint(self._stored.replace(ended=True, error=cause)):
            log("prefix not restored", cause=cause)


def _apply(etcd: Etcd, batch: dict[int, pb.Event], ttls: Mapping[int, int], touched: Set[bytes]) -> list[int]:
    """Applies the batch, which is keyed by position in the restore, in one transaction.

    A change is skipped if its key is in `touched`, or has changed since the restore was planned. Returns the
    positions of the skipped changes, but leaves out any whose key is already in the wanted state.
    """
    left = []

    def drop_changed() -> None:
        for position, change in list(batch.items()):
            kv = next(iter(etcd.kv.Range(pb.RangeRequest(key=change.kv.key), timeout=TIMEOUT).kvs), None)
            if change.kv.key in touched or (kv.mod_revision if kv else 0) != change.kv.mod_revision:
                del batch[position]
                if not changes.is_made(change, kv):
                    left.append(position)

    if any(change.kv.key in touched for change in batch.values()):
        drop_changed()
    for lease in {change.kv.lease for change in batch.values()} - {0}:
        _grant(etcd, lease, ttls[lease])
    while batch and not etcd.kv.Txn(changes.transaction(batch.values()), timeout=TIMEOUT).succeeded:
        drop_changed()
    return sorted(left)


def _grant(etcd: Etcd, lease: int, ttl: int) -> None:
    try:
        etcd.leases.LeaseGrant(pb.LeaseGrantRequest(ID=lease, TTL=ttl), timeout=TIMEOUT)
    except grpc.RpcError as error:
        if "lease already exists" not in str(error.details()):
            raise
