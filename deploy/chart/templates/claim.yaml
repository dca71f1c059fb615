{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) (not (include "moorline.shared" .)) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "moorline.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
