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
propagate: false

gitSync:
  repo: ""
  ref: HEAD
  path: ""
  period: 30s
  secret: ""
  image: registry.k8s.io/git-sync/git-sync:v4.4.2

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

agents:
  ingress:
    host: ""
    className: ""
    tlsSecret: ""
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS

tls:
  existingSecret: ""
  caBundle: ""

rbac:
  readers: []
  importFrom: {}
  templates:
    - apiGroups: [""]
      resources: [configmaps, persistentvolumeclaims, secrets, serviceaccounts, services]
    - apiGroups: [apps]
      resources: [daemonsets, deployments, statefulsets]
    - apiGroups: [batch]
      resources: [cronjobs, jobs]
    - apiGroups: [networking.k8s.io]
      resources: [ingresses, networkpolicies]
  extraRules: []

# The control planes of EKS and of private GKE clusters can reach this port in a pod by default, but few others.
port: 10250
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
