# Imports each SIG Multicluster ClusterProfile once its control plane is healthy. A profile holds no credential, so put
# a kubeconfig beside it: in the Secret NAME-kubeconfig, under the key Config.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: cluster-profile
spec:
  source:
    group: multicluster.x-k8s.io
    resource: clusterprofiles
  references:
    - key: access
      group: ""
      resource: secrets
      namespaceTemplate: "{{ .source.metadata.namespace }}"
      nameTemplate: "{{ .source.metadata.name }}-kubeconfig"
  nameTemplate: "profile-{{ .source.metadata.namespace }}-{{ .source.metadata.name }}"
  creationCondition: |
    {{- range .source.status.conditions }}
    {{- if and (eq .type "ControlPlaneHealthy") (eq .status "True") }}true{{ end }}
    {{- end }}
  template: |
    metadata:
      labels: {{ toJson .source.metadata.labels }}
    spec:
      kubeconfig: {{ quote .references.access.data.Config }}
      syncResources: []
      syncResourcesRefName: cluster-profile
---
# What is mirrored of each imported cluster. Edits reach them all.
apiVersion: cluster.clusterpedia.io/v1alpha2
kind: ClusterSyncResources
metadata:
  name: cluster-profile
spec:
  syncResources:
    - group: ""
      resources: [namespaces, nodes, pods, services]
    - group: apps
      resources: [daemonsets, deployments, replicasets, statefulsets]
