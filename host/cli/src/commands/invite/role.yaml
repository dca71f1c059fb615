---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorline-agent}
rules:
  # The core group, without Secrets.
  - apiGroups: [""]
    resources:
      [configmaps, endpoints, events, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods,
       podtemplates, replicationcontrollers, resourcequotas, serviceaccounts, services]
    verbs: [list, watch]
  - apiGroups:
      [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io, apps, autoscaling, batch,
       certificates.k8s.io, coordination.k8s.io, discovery.k8s.io, events.k8s.io, flowcontrol.apiserver.k8s.io,
       networking.k8s.io, node.k8s.io, policy, rbac.authorization.k8s.io, resource.k8s.io, scheduling.k8s.io,
       storage.k8s.io]
    resources: ["*"]
    verbs: [list, watch]
  # Its UID tells this cluster from any other.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
