{{- $name := include "moorline.name" . }}
{{- $sources := dict
  "cluster-api" (dict "group" "cluster.x-k8s.io" "resource" "clusters")
  "cluster-profile" (dict "group" "multicluster.x-k8s.io" "resource" "clusterprofiles")
  "karmada" (dict "group" "cluster.karmada.io" "resource" "clusters") }}
{{- $secretsIn := list .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
{{- /* With a folder as its hub, the host needs nothing of this cluster. */}}
{{- if not .Values.gitSync.repo }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
rules:
  # Members. Import policies create and delete them.
  - apiGroups: [cluster.clusterpedia.io]
    resources: [pediaclusters]
    verbs: [list, watch, patch, create, delete]
  - apiGroups: [cluster.clusterpedia.io]
    resources: [clustersyncresources]
    verbs: [list, watch]
  - apiGroups: [cluster.clusterpedia.io]
    resources: [pediaclusters/status]
    verbs: [patch]
  - apiGroups: [policy.clusterpedia.io]
    resources: [clusterimportpolicies]
    verbs: [list, watch, patch]
  - apiGroups: [policy.clusterpedia.io]
    resources: [pediaclusterlifecycles]
    verbs: [list, watch, patch, create, delete]
  - apiGroups: [policy.clusterpedia.io]
    resources: [clusterimportpolicies/status, pediaclusterlifecycles/status]
    verbs: [patch]
  # Which hub this is, and what it serves.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Who a caller is, and whether it may search.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if .Values.propagate }}
  # Policies and templates are read, and get a status.
  {{- $policies := dict "apiGroups" (list "policy.karmada.io") "resources" (list
    "propagationpolicies" "clusterpropagationpolicies" "overridepolicies" "clusteroverridepolicies") }}
  {{- $bundles := dict "apiGroups" (list "moorline.io") "resources" (list "bundles") }}
  {{- range concat (list $policies $bundles) .Values.rbac.templates }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  - apiGroups: {{ toJson .apiGroups }}
    resources:
      {{- range .resources }}
      - {{ printf "%s/status" . | quote }}
      {{- end }}
    verbs: [patch]
  {{- end }}
  - apiGroups: [config.karmada.io]
    resources: [resourceinterpretercustomizations]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources: [clustertaintpolicies]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers]
    verbs: [get, list, watch, delete]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers/status]
    verbs: [patch, update]
  # Bindings and Works, the namespaces of Works, and Events about bindings.
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings, works]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings/status, clusterresourcebindings/status, works/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Whether those CRDs are Moorline's, and whether the hub runs workloads itself.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [deployment-controller]
    verbs: [get]
  {{- end }}
  {{- if .Values.bareHub }}
  # The namespace controller and the garbage collector.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [namespaces/status, namespaces/finalize]
    verbs: [update]
  {{- end }}
  {{- range $policy, $namespaces := .Values.rbac.importFrom }}
  {{- $secretsIn = concat $secretsIn $namespaces }}
  - apiGroups: [{{ (get $sources $policy).group }}]
    resources: [{{ (get $sources $policy).resource }}]
    verbs: [list, watch]
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}

{{- /* Kubernetes keeps the Events of cluster-scoped objects in `default`. */}}
{{- $roles := list
  (dict "purpose" "events" "namespace" "default" "rule" (dict "resources" (list "events") "verbs" (list "create")))
  (dict "purpose" "front-proxy" "namespace" "kube-system" "rule" (dict
    "resources" (list "configmaps") "resourceNames" (list "extension-apiserver-authentication") "verbs" (list "list" "watch"))) }}
{{- range uniq $secretsIn }}
{{- $roles = append $roles (dict "purpose" "secrets" "namespace" . "rule" (dict "resources" (list "secrets") "verbs" (list "list" "watch"))) }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-{{ .purpose }}
  namespace: {{ quote .namespace }}
  labels: {{- include "moorline.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    {{- toYaml .rule | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-{{ .purpose }}
  namespace: {{ quote .namespace }}
  labels: {{- include "moorline.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-{{ .purpose }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
