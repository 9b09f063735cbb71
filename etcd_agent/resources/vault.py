"""The bucket that holds a cluster's record, snapshots and change log."""

from aws_cdk import aws_kms as kms
from constructs import Construct

from etcd_agent.nag import acknowledge
from etcd_agent.resources.buckets import backup_bucket
from etcd_agent.resources.replica import VaultReplica
from etcd_agent.resources.replication import Replication


class VaultBucket(Construct):
    """Deploys the vault's bucket and its access log bucket, and replication if `replica` is given.

    Both buckets outlive the stack. The agent prunes old backups itself, because a lifecycle rule would also
    expire the last backup of a cluster that has been stopped for a long time.
    """

    def __init__(
        self, scope: Construct, id: str, *, key: kms.IKey, replica: VaultReplica | None, lock_days: int | None
    ) -> None:
        super().__init__(scope, id)
        self.bucket = backup_bucket(self, key=key, lock_days=lock_days)
        self.replication: Replication | None = None
        if replica:
            self.replication = Replication(self, "Replication", bucket=self.bucket, key=key, replica=replica)
        else:
            acknowledge(
                self.bucket,
                "S3BucketReplicationEnabled",
                reason="This cluster keeps its backups in one region. "
                "`etcd-eks-platform export` makes a copy to keep elsewhere.",
            )
