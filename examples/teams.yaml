# Two teams share this cluster. Replace the roles and the address range with your own.
#   cdk deploy --all -c settings=examples/teams.yaml
name: teams
etcd: {enabled: false}
contiv: {enabled: false}

eks:
  private_cidrs: [10.100.0.0/16]
  admin_role_arns: [arn:aws:iam::111122223333:role/PlatformAdmin]
  access:
    - {role_arn: "arn:aws:iam::111122223333:role/TeamA", policy: edit, namespaces: [team-a]}
    - {role_arn: "arn:aws:iam::111122223333:role/TeamA", policy: view, namespaces: [team-b]}
    - {role_arn: "arn:aws:iam::111122223333:role/TeamB", policy: admin, namespaces: [team-b]}
  manifests: [k8s/teams.yaml]
  # This policy lets Session Manager open a shell on a node.
  node_policy_arns: [arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore]
  addons:
    eks-pod-identity-agent: {}
    vpc-cni:
      configuration: {enableNetworkPolicy: true} # Without this, nothing enforces a NetworkPolicy.
