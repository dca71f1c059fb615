# Moorline's agent. Apply this in the member, and keep it secret until the agent has joined.
apiVersion: v1
kind: Namespace
metadata:
  name: moorline-agent
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorline-agent, namespace: moorline-agent}
---
apiVersion: v1
kind: Secret
metadata: {name: moorline-agent-invitation, namespace: moorline-agent}
stringData:
  invitation: $INVITATION
---
# The agent keeps its key and its certificate here.
apiVersion: v1
kind: Secret
metadata: {name: moorline-agent-key, namespace: moorline-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorline-agent, namespace: moorline-agent}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [moorline-agent-key], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorline-agent, namespace: moorline-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorline-agent}
subjects:
  - {kind: ServiceAccount, name: moorline-agent, namespace: moorline-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorline-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorline-agent}
subjects:
  - {kind: ServiceAccount, name: moorline-agent, namespace: moorline-agent}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: moorline-agent, namespace: moorline-agent}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorline-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorline-agent}
      annotations:
        # A new invitation replaces the pods.
        moorline.io/invitation: $DIGEST
    spec:
      serviceAccountName: moorline-agent
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: $IMAGE
          args: [agent, --secret=moorline-agent/moorline-agent-key]
          env:
            - name: MOORLINE_INVITATION
              valueFrom:
                secretKeyRef: {name: moorline-agent-invitation, key: invitation}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
