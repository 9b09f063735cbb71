"""etcd: its API, its process and its versions."""
