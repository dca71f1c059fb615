{{- $name := include "moorline.name" . }}
{{- if include "moorline.shared" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-hosts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
rules:
  # Which hosts there are, which leads, and which mirrors each member.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
  # The identity that they serve under. A creation cannot be narrowed to a name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [moorline-identity]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-hosts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-hosts}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "moorline.selector" . | nindent 6 }}
{{- end }}
