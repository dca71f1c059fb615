{{- $name := include "moorline.name" . }}
{{- $config := include "moorline.config" . }}
{{- $plugins := include "moorline.pluginVolume" . }}
{{- $shared := include "moorline.shared" . }}
{{- $postgres := .Values.postgres }}
{{- $repository := .Values.gitSync.repo }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorline.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $shared }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 5
  {{- else }}
  # Only one host can use the data folder at a time.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "moorline.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "moorline.labels" . | nindent 8 }}
      annotations:
        # The file is read once, so a change must replace the pod.
        checksum/config: {{ sha256sum $config | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service's variables would start with MOORLINE_, as the host's own do.
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $shared }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "moorline.selector" . | nindent 14 }}
      {{- end }}
      {{- if $repository }}
      initContainers:
        - name: git-clone
          args: [--one-time]
          {{- include "moorline.gitSync" . | nindent 10 }}
      {{- end }}
      containers:
        - name: moorline
          image: {{ include "moorline.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- if $repository }}
            - {{ printf "--manifests=%s" (clean (printf "/git/current/%s" .Values.gitSync.path)) | quote }}
            {{- else }}
            - --hub=in-cluster
            - --aggregated
            {{- end }}
            - --listen=:{{ .Values.port }}
            - --data-dir=/data
            - --tls-cert-file=/etc/moorline/tls/tls.crt
            - --tls-key-file=/etc/moorline/tls/tls.key
            {{- if .Values.propagate }}
            - --propagate
            {{- end }}
            {{- if .Values.bareHub }}
            - --bare-hub
            {{- end }}
            {{- if $config }}
            - --config=/etc/moorline/config/config.yaml
            {{- end }}
            {{- if $plugins }}
            - --plugins=/etc/moorline/plugins
            {{- end }}
          {{- if or $shared .Values.plugins.registrySecret .Values.extraEnv $postgres.urlSecret $postgres.caSecret }}
          env:
            {{- if $shared }}
            - name: MOORLINE_ADVERTISE_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            {{- with $postgres.urlSecret }}
            - name: MOORLINE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $postgres.urlKey }}}
            {{- end }}
            {{- if $postgres.caSecret }}
            - {name: PGSSLROOTCERT, value: /etc/moorline/postgres/ca.crt}
            {{- end }}
            {{- if .Values.plugins.registrySecret }}
            - {name: DOCKER_CONFIG, value: /etc/moorline/registry}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          # A first start compiles the plugins.
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if and $shared (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
          # It serves on while the Service stops sending it requests.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/moorline/tls, readOnly: true}
            {{- if $config }}
            - {name: config, mountPath: /etc/moorline/config, readOnly: true}
            {{- end }}
            {{- if $plugins }}
            - {name: plugins, mountPath: /etc/moorline/plugins, readOnly: true}
            {{- end }}
            {{- if .Values.plugins.registrySecret }}
            - {name: registry, mountPath: /etc/moorline/registry, readOnly: true}
            {{- end }}
            {{- if $postgres.caSecret }}
            - {name: postgres, mountPath: /etc/moorline/postgres, readOnly: true}
            {{- end }}
            {{- if $repository }}
            - {name: git, mountPath: /git, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if $repository }}
        - name: git-sync
          {{- include "moorline.gitSync" . | nindent 10 }}
        {{- end }}
      volumes:
        {{- if $repository }}
        - {name: git, emptyDir: {}}
        - {name: git-scratch, emptyDir: {}}
        {{- end }}
        - name: data
          {{- if and .Values.persistence.enabled (not $shared) }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tls
          secret: {secretName: {{ .Values.tls.existingSecret | default (printf "%s-tls" $name) | quote }}}
        {{- if $config }}
        - name: config
          secret: {secretName: {{ $name }}-config}
        {{- end }}
        {{- with $plugins }}
        - name: plugins
          {{- nindent 10 . }}
        {{- end }}
        {{- with .Values.plugins.registrySecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
        {{- with $postgres.caSecret }}
        - name: postgres
          secret:
            secretName: {{ quote . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
