---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorline-agent}
rules:
  # This includes Secrets. To narrow it, list what you mirror, and customresourcedefinitions and apiservices.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  # Its UID tells this cluster from any other.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
