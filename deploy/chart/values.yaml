# docs/operations.md explains each value.

image:
  repository: localhost/moorline
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 1
postgres:
  urlSecret: ""
  urlKey: uri
  caSecret: ""

config: {}

bareHub: false

plugins:
  configMap: ""
  volume: {}
  oci: {}
  registrySecret: ""

persistence:
  enabled: true
  size: 10Gi
  storageClass: ""
  existingClaim: ""

apiService:
  enabled: true
  annotations: {}

tls:
  existingSecret: ""
  caBundle: ""

rbac:
  readers: []
  importFrom: {}
  extraRules: []

port: 7443
resources:
  requests: {cpu: 100m, memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
