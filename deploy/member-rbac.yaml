# The least that a member must grant. Apply it there, after listing what you mirror in `moorline-mirror`.
apiVersion: v1
kind: Namespace
metadata:
  name: moorline-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moorline
  namespace: moorline-member
automountServiceAccountToken: false
---
# Kubernetes fills in `token` and `ca.crt`. Deleting this Secret revokes the token.
apiVersion: v1
kind: Secret
metadata:
  name: moorline-token
  namespace: moorline-member
  annotations:
    kubernetes.io/service-account.name: moorline
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorline-mirror
rules:
  # What you mirror.
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]

  # To notice new types at once, and for their printer columns.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Its UID tells when the cluster has been replaced.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorline-mirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: moorline-mirror
subjects:
  - kind: ServiceAccount
    name: moorline
    namespace: moorline-member
---
# What being written to takes. It grants nothing until you bind it; see docs/operations.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorline-propagate
rules:
  # What you propagate. Namespaces are made where they are needed.
  - apiGroups: [""]
    resources: [configmaps, namespaces, persistentvolumeclaims, secrets, serviceaccounts, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]

  # To find free capacity, to order withdrawals, and to see that a namespace holds nothing of anyone else's.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  # Only for a member that runs no namespace controller.
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
