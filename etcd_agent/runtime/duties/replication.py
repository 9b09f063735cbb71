"""The leader checks that S3 has copied each backup to the replica, and makes S3 retry where it has not.

The members have no rights on the replica. They read the status that S3 keeps on each object in the vault.
"""

import contextlib
import itertools
import time

from etcd_agent.runtime.duties.snapshots import Snapshotter
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.log import log
from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment
from etcd_agent.runtime.vault.objects import Conflict, Head
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import read_status

# A pending copy counts as late after this long. AWS says that S3 replicates most objects within that time.
LATE_SECONDS = 15 * 60
# An object is stored again at most this often, because each retry leaves an old version in the vault, and a
# version can be as large as the database.
RETRY_SECONDS = 10 * 60
SEGMENTS_AT_ONCE = 100


class ReplicaChecker:
    """Checks that the record, the newest snapshot and the change log have reached the replica.

    An instance lasts for one term as leader. Only the snapshot thread writes the fields, and any thread may
    read the public ones.
    """

    def __init__(self, vault: Vault, generation: Generation, snapshotter: Snapshotter) -> None:
        self._vault, self._generation, self._snapshotter = vault, generation, snapshotter
        self._retried_at: dict[str, float] = {}
        """The monotonic time of each object's last retry. An object drops out once S3 has copied it."""
        report = read_status(vault)
        self.problem = report.replica_problem if report else None
        self.revision = report.replicated_revision if report and report.generation == generation.number else 0
        """The revision up to which the change log needs no more checking. Zero before the first check.

        The log up to this revision has been copied, or is older than the snapshot at which checking began.
        """

    def check(self) -> None:
        try:
            self._check()
        except Exception as error:
            self.problem = f"the leader cannot tell what has reached the replica: {describe(error)}"
            raise

    def _check(self) -> None:
        if not (snapshot := self._snapshotter.newest):
            return
        self.revision = self.revision or snapshot.revision
        log_after = Segment.of(self._vault, self._generation, since=self.revision + 1)
        segments = list(itertools.islice(log_after, SEGMENTS_AT_ONCE))
        keys = (RECORD_KEY, snapshot.key, *(segment.key for segment in segments))
        heads = {key: self._vault.head(key) for key in keys}
        waiting = {key: head for key, head in heads.items() if head.replication != "COMPLETED"}
        for segment in segments:
            if segment.key in waiting:
                break
            self.revision = segment.last

        self._retried_at = {key: at for key, at in self._retried_at.items() if key in waiting}
        problems = (self._problem(key, head) for key, head in waiting.items())
        self.problem = next(filter(None, problems), None)
        for key, head in waiting.items():
            due = key not in self._retried_at or time.monotonic() > self._retried_at[key] + RETRY_SECONDS
            if head.replication != "PENDING" and due:
                self._store_again(key, head)

    def _problem(self, key: str, head: Head) -> str | None:
        if head.replication != "PENDING" or key in self._retried_at:
            return f"S3 has not copied {key} to the replica: check the replication's role, and both keys"
        if time.time() - head.stored_at > LATE_SECONDS:
            return f"S3 is over {LATE_SECONDS // 60} minutes late with copying {key} to the replica"
        return None

    def _store_again(self, key: str, head: Head) -> None:
        """Writes the object again as a new version, which makes S3 replicate it.

        S3 never retries a failed copy by itself. It also skips objects from before replication was turned on.
        """
        if key == RECORD_KEY:
            with contextlib.suppress(Conflict):
                self._vault.write_back(self._vault.read())
        else:
            self._vault.store_again(key, head.version)
            self._snapshotter.stored_again(key)
        self._retried_at[key] = time.monotonic()
        log("stored again for the replica", object=key, status=head.replication)
