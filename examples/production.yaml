# This platform survives the loss of a zone, copies etcd's backups to a second region, and passes every
# compliance pack.
# Replace the account, the role, the address ranges, the email address and the runbook URL with your own.
#   etcd-eks-platform doctor -c settings=examples/production.yaml
#   cdk deploy --all -c settings=examples/production.yaml
name: prod
account: "111122223333"
region: eu-west-1
tags:
  environment: production
  team: platform
# Protection refuses to delete the stacks and the EKS cluster. Add `-c protect=false` to the first deployment,
# so that you can roll it back and try again if it fails.
protect: true

network:
  cidr: 10.20.0.0/16
  nat_gateways: 3
  flow_log_retention_days: 365

etcd:
  version: 3.7.2
  members: 5
  cpu: 2048
  memory_mib: 8192
  clients: [root, orders, billing]
  # A client can use only the key prefixes listed here. Add `http: true` for a client that sends JSON over HTTP.
  access:
    root: {admin: true}
    orders: {write: [/orders/], read: [/config/]}
    billing: {write: [/billing/], read: [/config/, /orders/]}
  backup_retention_days: 30
  # Nobody, not even the account's root user, can delete a backup in its first 30 days.
  # Once deployed, the lock cannot be turned off.
  lock_backups: true
  replica_region: eu-central-1
  log_retention_days: 365
  alarm_emails: [on-call@example.com]
  runbook_url: https://wiki.example.com/platform/runbook

eks:
  private_cidrs: [10.100.0.0/16] # This is your VPN's range. The Kubernetes API has no public endpoint.
  admin_role_arns:
    - arn:aws:iam::111122223333:role/PlatformAdmin
  log_retention_days: 365
  node_pools:
    default:
      capacity_types: [on-demand]
      limits: {cpu: 200}
      disk_gib: 50
    batch:
      capacity_types: [spot]
      architectures: [amd64, arm64]
      labels: {workload: batch}
      taints:
        - {key: workload, value: batch}
      disruption:
        consolidation_policy: WhenEmptyOrUnderutilized
        consolidate_after: 5m

contiv:
  instance_type: m6i.large
  backup_retention_days: 30

compliance:
  packs: [nist-800-53-r5, hipaa, pci-dss]
