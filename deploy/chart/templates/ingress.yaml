{{- with .Values.agents.ingress }}
{{- if .host }}
# It exposes only the path that agents dial.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "moorline.name" $ }}-agents
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "moorline.labels" $ | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /agent
            pathType: Exact
            backend:
              service:
                name: {{ include "moorline.name" $ }}
                port: {name: https}
{{- end }}
{{- end }}
