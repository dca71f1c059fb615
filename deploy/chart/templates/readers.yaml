{{- $name := printf "%s-reader" (include "moorline.name" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
rules:
  # The hub reads what follows `resources/` as a name and a subresource, and only `*` matches every subresource.
  - apiGroups: [clusterpedia.io]
    resources: ["*"]
    verbs: [get, list]
{{- with .Values.rbac.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "moorline.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
