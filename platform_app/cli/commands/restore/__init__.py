"""The `restore` command, for the whole cluster or for one prefix."""
