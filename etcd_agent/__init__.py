"""The agent that runs beside each etcd member, its AWS resources, and helpers that all stacks share."""
