"""The change log, snapshots and v2 keys: versioned, planning, rebuilding and pruning."""
