# The namespaces of examples/teams.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    pod-security.kubernetes.io/enforce: baseline # Keeps pods off the host, and so away from the node's role.
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: team-a}
spec:
  hard: {requests.cpu: 20, requests.memory: 64Gi}
---
# The quota refuses a pod without requests, so this gives it some.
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
