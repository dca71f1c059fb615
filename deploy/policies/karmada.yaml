# Imports each cluster that Karmada pushes to, once it is ready. The hub must be Karmada's own API server.
apiVersion: policy.clusterpedia.io/v1alpha1
kind: ClusterImportPolicy
metadata:
  name: karmada
spec:
  source:
    group: cluster.karmada.io
    resource: clusters
    # A cluster that pulls need not be reachable from here.
    selectorTemplate: '{{ eq .source.spec.syncMode "Push" }}'
  references:
    - key: access
      group: ""
      resource: secrets
      namespaceTemplate: "{{ .source.spec.secretRef.namespace }}"
      nameTemplate: "{{ .source.spec.secretRef.name }}"
  nameTemplate: "karmada-{{ .source.metadata.name }}"
  creationCondition: |
    {{- range .source.status.conditions }}
    {{- if and (eq .type "Ready") (eq .status "True") }}true{{ end }}
    {{- end }}
  template: |
    metadata:
      labels: {{ toJson .source.metadata.labels }}
    spec:
      apiserver: {{ quote .source.spec.apiEndpoint }}
      caData: {{ quote .references.access.data.caBundle }}
      tokenData: {{ quote .references.access.data.token }}
      provider: {{ toJson .source.spec.provider }}
      region: {{ toJson .source.spec.region }}
      zones: {{ toJson .source.spec.zones }}
      taints: {{ toJson .source.spec.taints }}
      syncResources: []
      syncResourcesRefName: karmada
---
# What is mirrored of each imported cluster. Edits reach them all.
apiVersion: cluster.clusterpedia.io/v1alpha2
kind: ClusterSyncResources
metadata:
  name: karmada
spec:
  syncResources:
    - group: ""
      resources: [namespaces, nodes, pods, services]
    - group: apps
      resources: [daemonsets, deployments, replicasets, statefulsets]
