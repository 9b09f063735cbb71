"""The agent's background work, such as backups, clients' access, database upkeep and reporting."""
