# These are the teams' namespaces and quotas. examples/teams.yaml lists this file in `eks.manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    # The baseline level keeps pods off the host's network, where they could use the node's IAM role.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: team-a}
spec:
  hard: {requests.cpu: 20, requests.memory: 64Gi}
---
# The quota refuses a pod without requests, so this LimitRange gives containers default requests.
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: team-a}
spec:
  limits:
    - {type: Container, defaultRequest: {cpu: 100m, memory: 128Mi}}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: team-b}
spec:
  hard: {requests.cpu: 20, requests.memory: 64Gi}
---
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: team-b}
spec:
  limits:
    - {type: Container, defaultRequest: {cpu: 100m, memory: 128Mi}}
