"""Creates the agent's duties, and runs each in its own thread so that a slow duty delays no other."""

from etcd_agent.runtime.attempts import every
from etcd_agent.runtime.duties import stall
from etcd_agent.runtime.duties.access import AccessKeeper
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.duties.census import Census
from etcd_agent.runtime.duties.compaction import Compactor
from etcd_agent.runtime.duties.corruption import CorruptionRepairer
from etcd_agent.runtime.duties.notes import PUBLISHING, Notes
from etcd_agent.runtime.duties.prefix_restore import PrefixRestorer
from etcd_agent.runtime.duties.reporting import Reporter
from etcd_agent.runtime.duties.upkeep import Upkeep
from etcd_agent.runtime.duties.verifying import Verifier
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.memory import MemoryKills
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.names import LOOKING_FOR_A_STALL
from etcd_agent.runtime.roster.interface import Roster
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.status import REPORT_SECONDS


class Duties:
    def __init__(
        self,
        local: LocalMember,
        vault: Vault,
        roster: Roster,
        observer: Observer,
        health: Health,
        secrets: ClientSecrets,
    ) -> None:
        self._health = health
        self._access = AccessKeeper(local, vault, observer, health, secrets)
        self.backups = Backups(local, vault, observer, health)
        self._compactor = Compactor(local, observer, health, self.backups)
        self.upkeep = Upkeep(local, observer, health, self.backups, self._compactor)
        self._kills = MemoryKills(local.config.data_dir / "node-kills" if local.config.node_name else None)
        self._census = Census(local, observer)
        self.notes = Notes(local, vault, observer, self._kills)
        self._reporter = Reporter(
            local, vault, observer, health, secrets, self.backups, self._access, self._kills
        )
        self._corruption = CorruptionRepairer(local, observer, self.backups)
        self._stall = stall.StallDetector(local, observer, health, roster)
        self._verifier = Verifier(local, vault, observer)
        self._prefix_restorer = PrefixRestorer(local, vault, observer, health)

    def start(self) -> None:
        every(0.5, "checking health", self._health.check)
        every(stall.CHECK_SECONDS, LOOKING_FOR_A_STALL, self._stall.check)
        every(1, "shipping the change log", self.backups.ship)
        every(1, "taking a snapshot", self.backups.snapshot_if_due)
        every(REPORT_SECONDS, "reading the leader's report", self.backups.follow)
        every(REPORT_SECONDS, "verifying the backup", self._verifier.verify_if_due)
        every(1, "keeping client secrets", self._access.keep_secrets)
        every(1, "keeping etcd's users", self._access.keep_users)
        every(1, "restoring a prefix", self._prefix_restorer.carry_out)
        every(1, "compacting", self._compactor.compact_if_due)
        every(3, "upkeep", self.upkeep.reclaim_space)
        every(1, "replacing a corrupt member", self._corruption.repair)
        every(REPORT_SECONDS, "reporting on the member", self._reporter.report_member)
        every(1, "reporting on the cluster", self._reporter.report_cluster)
        every(2, "counting kills for memory", self._kills.check)
        every(REPORT_SECONDS, "counting leases and history", self._census.take)
        every(2, PUBLISHING, self.notes.publish)
