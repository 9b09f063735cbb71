"""Reads and writes etcd's files directly. Their formats are the same in etcd 3.5, 3.6 and 3.7."""
