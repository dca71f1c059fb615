{{- /* The certificate is made here because the APIService must name the same authority. An upgrade keeps it. */}}
{{- $name := include "moorline.name" . }}
{{- $authority := .Values.tls.caBundle | b64enc }}
{{- if not .Values.tls.existingSecret }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
{{- if not $data }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := genCA "moorline-chart-ca" 3650 }}
{{- $serving := genSignedCert "moorline" nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- if and .Values.apiService.enabled (not .Values.gitSync.repo) }}
{{- if not (or $authority .Values.apiService.annotations) }}
{{- fail "the hub could not verify tls.existingSecret; set tls.caBundle, or apiService.annotations that have one injected" }}
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.clusterpedia.io
  labels: {{- include "moorline.labels" . | nindent 4 }}
  {{- with .Values.apiService.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  group: clusterpedia.io
  version: v1beta1
  groupPriorityMinimum: 1000
  versionPriority: 100
  service:
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
    port: 443
  {{- with $authority }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
