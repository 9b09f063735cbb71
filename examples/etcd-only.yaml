# The cheapest etcd, for development: one small member on Spot, and no EKS.
# It is down while its task is replaced, and comes back from its backups.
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
