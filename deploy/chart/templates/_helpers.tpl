{{/* A Service's name starts with a letter and has no dot, which a release's need not. */}}
{{- define "moorline.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- ternary $release (printf "moorline-%s" $release) (hasPrefix "moorline" $release) -}}
{{- end -}}

{{- define "moorline.selector" -}}
app.kubernetes.io/name: moorline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "moorline.labels" -}}
{{ include "moorline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "moorline.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Not empty if the mirror is in PostgreSQL, where hosts can share it. */}}
{{- define "moorline.shared" -}}
{{- $storage := get (.Values.config | default dict) "storage" -}}
{{- if and .Values.postgres.urlSecret (has $storage (list "sqlite" "memory")) -}}
{{- fail (printf "postgres.urlSecret is set, but config.storage is %s; remove one" $storage) -}}
{{- else if or .Values.postgres.urlSecret (eq $storage "postgres") -}}
true
{{- else if gt (int .Values.replicas) 1 -}}
{{- fail (printf "replicas is %d, but with %s each pod would have a mirror and revisions of its own; set postgres.urlSecret, or keep one replica" (int .Values.replicas) ($storage | default "sqlite")) -}}
{{- end -}}
{{- end -}}

{{/* The host's config file, or nothing. */}}
{{- define "moorline.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- range list "bareHub" "dataDir" "hub" "hubNamespace" "listen" "manifests" "plugins" -}}
{{- if hasKey $config . -}}
{{- fail (printf "config.%s cannot be set, as the chart decides it; remove it" .) -}}
{{- end -}}
{{- end -}}
{{- range $name, $reference := .Values.plugins.oci -}}
{{- $config = mergeOverwrite $config (dict "pluginConfig" (dict $name (dict "source" $reference))) -}}
{{- end -}}
{{- if include "moorline.shared" . -}}
{{- $config = merge $config (dict "storage" "postgres") -}}
{{- end -}}
{{- with .Values.agents.ingress.host -}}
{{- $config = merge $config (dict "agents" (dict "url" (printf "https://%s" .))) -}}
{{- end -}}
{{- with $config }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* The source of the plugin folder's volume, or nothing. */}}
{{- define "moorline.pluginVolume" -}}
{{- if and .Values.plugins.configMap .Values.plugins.volume -}}
{{- fail "plugins.configMap and plugins.volume both name the plugin folder; keep one" -}}
{{- else if .Values.plugins.configMap -}}
{{- toYaml (dict "configMap" (dict "name" .Values.plugins.configMap)) -}}
{{- else if .Values.plugins.volume -}}
{{- toYaml .Values.plugins.volume -}}
{{- end -}}
{{- end -}}

{{/* A git-sync container, less its name. */}}
{{- define "moorline.gitSync" -}}
{{- if or .Values.bareHub (gt (int .Values.replicas) 1) -}}
{{- fail "gitSync.repo makes a folder the hub, which excludes bareHub and more than one replica; remove one" -}}
{{- end -}}
{{- $sync := .Values.gitSync -}}
image: {{ quote $sync.image }}
env:
  - {name: GITSYNC_REPO, value: {{ quote $sync.repo }}}
  - {name: GITSYNC_REF, value: {{ quote $sync.ref }}}
  - {name: GITSYNC_PERIOD, value: {{ quote $sync.period }}}
  - {name: GITSYNC_ROOT, value: /git}
  - {name: GITSYNC_LINK, value: current}
  # While the repository cannot be reached, the host goes on with what it has.
  - {name: GITSYNC_MAX_FAILURES, value: "-1"}
  # The host may still be reading the tree before the present one.
  - {name: GITSYNC_STALE_WORKTREE_TIMEOUT, value: 5m}
{{- with $sync.secret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: git, mountPath: /git}
  - {name: git-scratch, mountPath: /tmp}
{{- end -}}
