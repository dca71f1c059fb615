apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
  namespace: payments
spec:
  replicas: 3
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      containers:
        - name: app
          image: registry.example.com/payments:1.0
---
# It runs in east. If east fails it moves to west, and later returns. The times are short, for a demonstration.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: payments
  namespace: payments
  annotations:
    moorline.io/failback: 15s
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: payments}
  failover:
    cluster: {purgeMode: Gracefully}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [east]}
      - {affinityName: backup, clusterNames: [west]}
    clusterTolerations:
      - {key: cluster.karmada.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
