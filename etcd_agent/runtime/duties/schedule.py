"""The work beside the loop. Each duty has a thread, so that a slow one holds up no other."""

import functools
import threading
import time
from collections.abc import Callable

from etcd_agent.runtime.duties import reporting, upkeep
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.log import clear_failure, log_failure
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.names import Metric
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.status import REPORT_SECONDS, STATUS_KEY


def attempt(task: str, work: Callable[[], object]) -> bool:
    """No failure may end the agent: the container, and on Fargate the disk, would go with it."""
    try:
        work()
    except Exception as error:
        log_failure(task, error)
        return False
    clear_failure(task)
    return True


def every(seconds: float, task: str, work: Callable[[], object]) -> None:
    def repeat() -> None:
        while True:
            began = time.monotonic()
            attempt(task, work)
            time.sleep(max(0.05, began + seconds - time.monotonic()))

    threading.Thread(target=repeat, name=task, daemon=True).start()


class Duties:
    def __init__(
        self, local: LocalMember, vault: Vault, observer: Observer, health: Health, secrets: ClientSecrets
    ) -> None:
        self._local, self._vault, self._observer = local, vault, observer
        self._health, self._secrets = health, secrets
        self._disk = reporting.DiskMetrics(local.config.quota_bytes)
        self._backups: Backups | None = None
        self._backed_up_at = time.time()
        self._reported: object = None

    def start(self) -> None:
        every(0.5, "checking health", self._health.check)
        every(1, "shipping the change log", self.ship)
        every(1, "taking a snapshot", self._snapshot)
        every(1, "keeping client secrets", self._keep_secrets)
        every(3, "upkeep", self._reclaim_space)
        every(REPORT_SECONDS, "reporting on the member", self._report_member)
        every(1, "reporting on the cluster", self._report_cluster)

    def ship(self) -> None:
        disk, versioned = self._local.disk, self._observer.versioned
        if not (self._health.leading and disk and versioned):
            self._backups, self._backed_up_at = None, time.time()
            return
        backups = self._backups
        if backups is None or backups.generation != disk.generation:
            backups = self._backups = Backups(
                self._local, self._vault, versioned.record.find(disk.generation)
            )
        with self._local.connect() as etcd:
            backups.ship(etcd)

    def _snapshot(self) -> None:
        if (backups := self._backups) and (versioned := self._observer.versioned):
            with self._local.connect() as etcd:
                backups.snapshot_if_due(etcd, versioned.record.snapshot_through)

    def _keep_secrets(self) -> None:
        if self._health.leading:
            for name in self._local.config.clients:
                attempt(f"keeping the secret of {name}", functools.partial(self._secrets.keep, name))

    def _reclaim_space(self) -> None:
        if self._health.leading:
            backups = self._backups
            with self._local.connect() as etcd:
                upkeep.reclaim_space(self._local, etcd, backups.shipped if backups else None)

    def _report_member(self) -> None:
        versioned, life = self._observer.versioned, self._local.files.life_left()
        if self._health.leading:
            life = min(life, self._secrets.life_left())
        values: dict[Metric, float] = {
            Metric.HAS_LEADER: self._health.has_leader,
            Metric.LOSSY_RECOVERY: versioned is not None and versioned.record.recently_lossy(time.time()),
            Metric.CERTIFICATE_LIFE_LEFT: 100 * life,
        }
        try:
            if self._local.running:
                with self._local.connect() as etcd:
                    values |= self._disk.read(etcd)
        finally:
            reporting.emit(self._local, values)

    def _report_cluster(self) -> None:
        versioned, backups = self._observer.versioned, self._backups
        if not (self._health.leading and versioned):
            return
        # At once when members come or go, and otherwise once in each period.
        answers = self._observer.answers
        shape = {address: answer.status and answer.status.isLearner for address, answer in answers.items()}
        occasion = (versioned.record.generation, shape, time.time() // REPORT_SECONDS)
        if occasion == self._reported:
            return
        self._reported = occasion
        backed_up_at = backups.complete_at if backups else self._backed_up_at
        with self._local.connect() as etcd:
            status = reporting.describe(self._local, etcd, versioned.record, answers, backed_up_at)
        values = {
            Metric.VOTERS: len(status.voters),
            Metric.ZONE_HOLDS_QUORUM: status.zone_holds_quorum,
            Metric.BACKUP_AGE: time.time() - backed_up_at,
        }
        reporting.emit(self._local, values)
        self._vault.put(STATUS_KEY, status.model_dump_json().encode())
