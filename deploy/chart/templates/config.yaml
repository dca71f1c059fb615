{{- with include "moorline.config" . }}
# A Secret, since the file may hold callers' tokens.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "moorline.name" $ }}-config
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "moorline.labels" $ | nindent 4 }}
data:
  config.yaml: {{ printf "%s\n" . | b64enc }}
{{- end }}
