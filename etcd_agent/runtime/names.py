"""Names that the agent shares with the constructs around it."""

from enum import StrEnum

CLIENT_PORT = 2379
PEER_PORT = 2380
# These two ports serve plain HTTP, and only on Fargate: etcd's Prometheus metrics, and the agent's health
# check for a load balancer.
METRICS_PORT = 2381
HEALTH_PORT = 2382

# The image's user, and the one path it declares as a volume.
USER_ID = 823
VOLUME = "/var/lib/etcd"

# This command passes while a voter's etcd is alive or was stopped on purpose, or while the node stands by.
HEALTH_COMMAND = ("python", "-m", "etcd_agent.runtime.probe", "healthy")
# This command passes while a voter knows a leader and has caught up, or while the node stands by.
READY_COMMAND = ("python", "-m", "etcd_agent.runtime.probe", "ready")

# The agent's environment variables have this prefix. It is not ETCD_, because etcd reads those as flags.
PREFIX = "AGENT_"

# If the backups lag the writes by more than this, an alarm fires and `status` reports a problem.
STALE_BACKUP_SECONDS = 120
# An out-of-memory kill keeps its alarm on, and is reported by `status`, for this long.
RECENT_KILL_MINUTES = 15

# If a database exceeds this share of its quota, an alarm fires and `status` reports a problem.
NEAR_QUOTA = 0.8

RECORD_KEY = "cluster.json"
# Error messages give this advice when an object in the vault has been deleted or overwritten.
RUN_REPAIR = "run `etcd-eks-platform repair`"

# The vault's folder for notes. An agent's note tells `status` what the agent is waiting for or failing at.
NOTES = "agents/"
# This is the name of the check for a stalled member, which cannot serve although the others can. `status`
# reports a stall when an agent's note lists this name among its failures.
LOOKING_FOR_A_STALL = "looking for a stall"

# The agent tags a snapshot with this before deleting it. S3 replicates the tag but not the deletion, so the
# tag is what lets the replica expire its copy.
PRUNED_TAG = {"pruned": "true"}

METRIC_NAMESPACE = "EtcdEksPlatform"
METRIC_DIMENSION = "Cluster"
MEMBER_DIMENSION = "Member"


class Metric(StrEnum):
    """The cluster's CloudWatch metrics, which the agents emit every ten seconds."""

    # Every agent emits these, even while its etcd is down.
    HAS_LEADER = "HasLeader"  # 1 if the member knows a leader and can serve reads, otherwise 0.
    LOSSY_RECOVERY = "LossyRecovery"  # 1 for an hour after a recovery that may have lost writes.
    MEMORY_KILLS = "MemoryKills"  # The processes that the kernel killed for memory since the last report.
    # Every member whose etcd is running emits these. Means and counts cover the time since its last report.
    QUOTA_USED = "QuotaUsedPercent"
    FSYNC = "WalFsyncMilliseconds"  # The mean time of an fsync of the write-ahead log.
    READ_LATENCY = "ReadMilliseconds"  # The mean time of a Range call. It is absent if there was none.
    WRITE_LATENCY = "WriteMilliseconds"  # The mean time of a Put, DeleteRange or Txn call, if there was any.
    REQUESTS = "Requests"  # The number of requests for keys and leases.
    ERRORS = "Errors"  # The number of requests for keys and leases that failed.
    WATCHERS = "Watchers"  # The number of watchers on this member.
    BYTES_IN_USE = "DatabaseInUseBytes"  # The space that live keys and their history take.
    FREE_BYTES = "DatabaseFreeBytes"  # The space that a defragmentation would give back.
    # One member emits these. It measures the sizes every 15 minutes, or less often if the database is large.
    LEASES = "Leases"
    LIVE_BYTES = "DatabaseLiveBytes"
    HISTORY_BYTES = "DatabaseHistoryBytes"
    # The leader emits these.
    LEADER_CHANGES = "LeaderChanges"  # 1 when a new leader takes over, so the sum counts the changes.
    CORRUPT = "Corrupt"  # 1 while etcd's CORRUPT alarm is raised.
    DATABASE_FULL = "DatabaseFull"  # 1 while etcd's NOSPACE alarm is raised.
    VOTERS = "Voters"  # The number of voters that answer.
    ZONE_HOLDS_QUORUM = "ZoneHoldsQuorum"  # 1 if there are several voters and losing one zone costs quorum.
    BACKUP_AGE = "BackupAgeSeconds"  # The time since the vault last held every write.
    BACKUP_UNPROVEN = "BackupUnproven"  # 1 if verification failed or is overdue, or a snapshot is overdue.
    CLIENT_PROBLEMS = "ClientProblems"  # The number of problems that keep clients from using their rights.
    REPLICA_BEHIND = "ReplicaBehind"  # 1 while S3 has failed, or is late, to copy a backup to the replica.
    # Every agent emits this for its own certificates, and the leader includes the clients' certificates.
    CERTIFICATE_LIFE_LEFT = "CertificateLifeLeftPercent"  # A certificate is renewed when 67 percent is left.


class MemberMetric(StrEnum):
    """The metrics that each member emits under its own name. CloudWatch bills each once for every member."""

    CPU = "CpuUsedVcpus"  # The container's mean use of CPU since the last report.
    MEMORY = "MemoryUsedBytes"  # The container's memory, without the page cache.


def variable(field: str) -> str:
    """Returns the name of the environment variable that sets a field of AgentConfig."""
    return PREFIX + field.upper()
