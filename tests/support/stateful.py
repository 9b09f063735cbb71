"""The logical ids of the resources that are retained when their stacks are deleted."""

# These ids must never change, or CloudFormation would replace the resources. A cluster with a new vault
# starts empty, and new keys make its backups and certificates useless.
RETAINED = {
    "etcd": {
        "EtcdBackingVaultBucketD7D92E83",
        "EtcdBackingVaultAccessLogs6304847C",
        "EtcdBackingCaKey704BD592",
        "EtcdBackingEncryptionKey61A75D1A",
        "EtcdLogsE78D4D01",
    },
    "replica": {"Ofeuwest1Bucket3B502850", "Ofeuwest1AccessLogs7FE27689", "Ofeuwest1KeyA0A00221"},
    "contiv": {
        "ContivBackingEncryptionKey23C69585",
        "ContivBackingVaultAccessLogsC226B43D",
        "ContivBackingVaultBucketB70A8797",
        "ContivBackingCaKeyBAFFB955",
        "ContivLogs8968BC94",
    },
}
