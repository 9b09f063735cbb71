"""What the agent knows about etcd itself: its API, process, flags, users, files and versions."""
