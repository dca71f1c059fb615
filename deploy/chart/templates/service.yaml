apiVersion: v1
kind: Service
metadata:
  name: {{ include "moorline.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
spec:
  selector: {{- include "moorline.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
