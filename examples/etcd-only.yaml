# This is the cheapest etcd, for development: one small member on Fargate Spot, and no EKS.
# etcd is down whenever ECS replaces the task, until the new task has recovered the data from the backups.
#   cdk deploy --all -c settings=examples/etcd-only.yaml
name: dev

etcd:
  version: 3.7.2
  members: 1
  spot: true
  cpu: 256
  memory_mib: 1024
  backup_retention_days: 2

eks:
  enabled: false

contiv:
  enabled: false
