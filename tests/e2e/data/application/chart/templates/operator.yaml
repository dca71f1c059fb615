apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers:
        - name: operator
          image: registry.example.com/operator:{{ .Values.tag }}
          args: [--kubernetes={{ .Capabilities.KubeVersion.Version }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ .Release.Name }}-election, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}}
webhooks:
  - name: check.operator.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
      caBundle: Cg==
{{- if .Capabilities.APIVersions.Has "operator.example.com/v1/Gadget" }}
---
apiVersion: operator.example.com/v1
kind: Gadget
metadata: {name: default}
spec: {sidecar: null, commit: 12e4567}
{{- end }}
{{- if .Values.legacy }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: legacy}
{{- end }}
