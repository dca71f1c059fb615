# Imports each Cluster API cluster once its control plane is up, with the kubeconfig that Cluster API keeps for it.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: cluster-api
spec:
  source:
    group: cluster.x-k8s.io
    resource: clusters
  references:
    - key: access
      group: ""
      resource: secrets
      namespaceTemplate: "{{ .source.metadata.namespace }}"
      nameTemplate: "{{ .source.metadata.name }}-kubeconfig"
  nameTemplate: "capi-{{ .source.metadata.namespace }}-{{ .source.metadata.name }}"
  creationCondition: |
    {{- range .source.status.conditions }}
    {{- if and (eq .type "ControlPlaneInitialized") (eq .status "True") }}true{{ end }}
    {{- end }}
  template: |
    metadata:
      labels: {{ toJson .source.metadata.labels }}
    spec:
      kubeconfig: {{ quote .references.access.data.value }}
      syncResources: []
      syncResourcesRefName: cluster-api
---
# What is mirrored of each imported cluster. Edits reach them all.
apiVersion: cluster.clusterpedia.io/v1alpha2
kind: ClusterSyncResources
metadata:
  name: cluster-api
spec:
  syncResources:
    - group: ""
      resources: [namespaces, nodes, pods, services]
    - group: apps
      resources: [daemonsets, deployments, replicasets, statefulsets]
