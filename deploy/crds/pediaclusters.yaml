---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pediaclusters.cluster.clusterpedia.io
spec:
  group: cluster.clusterpedia.io
  names:
    kind: PediaCluster
    listKind: PediaClusterList
    plural: pediaclusters
    singular: pediacluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == 'Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.version
      name: Version
      priority: 0
      type: string
    - jsonPath: .status.apiserver
      name: APIServer
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Validated')].reason
      name: Validated
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type == 'SynchroRunning')].reason
      name: SynchroRunning
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type == 'ClusterHealthy')].reason
      name: ClusterHealthy
      priority: 1
      type: string
    - jsonPath: .status.host
      name: Host
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: "A member: a cluster that Moorline mirrors."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How to reach a member, and what to mirror of it.
            properties:
              agent:
                description: >-
                  The member dials the host, through `moorline agent`. It then has no `apiserver`
                  and no credential here.
                nullable: true
                properties:
                  failoverWhenDisconnected:
                    description: >-
                      Count the member as failed while no agent is connected, so that its workloads
                      fail over.
                    nullable: true
                    type: boolean
                type: object
              apiserver:
                description: The URL of the member's API server, unless a kubeconfig is used.
                nullable: true
                type: string
              authenticationFrom:
                description: >-
                  Credentials in Secrets of Moorline's own namespace, used if there are none
                  inline.
                nullable: true
                properties:
                  ca:
                    description: One key of a Secret.
                    nullable: true
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  cert:
                    description: One key of a Secret.
                    nullable: true
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  key:
                    description: One key of a Secret.
                    nullable: true
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  kubeconfig:
                    description: One key of a Secret.
                    nullable: true
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  token:
                    description: One key of a Secret.
                    nullable: true
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                type: object
              caData:
                description: >-
                  The authorities to trust, as PEM in base64. Without any, the system's are
                  trusted.
                nullable: true
                type: string
              certData:
                description: A client certificate, as PEM in base64.
                nullable: true
                type: string
              keyData:
                description: The client certificate's key, as PEM in base64.
                nullable: true
                type: string
              kubeconfig:
                description: >-
                  A whole kubeconfig in base64, whose current context is used. It beats every
                  other credential.
                nullable: true
                type: string
              labelSelector:
                description: Mirror only objects with these labels.
                nullable: true
                properties:
                  matchExpressions:
                    description: Tests of single labels.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn` only.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that it must have, with these values.
                    type: object
                type: object
              namespaces:
                description: >-
                  Mirror only these namespaces. Cluster-scoped resources are then mirrored only
                  if they are named.
                items:
                  type: string
                nullable: true
                type: array
              provider:
                description: Who runs the member, for policies to select by.
                nullable: true
                type: string
              readOnly:
                description: Nothing is written to the member or deleted from it.
                nullable: true
                type: boolean
              region:
                description: Where it is, for policies to select and spread by.
                nullable: true
                type: string
              shardingName:
                description: Among several hosts, only those with this --sharding-name mirror it.
                nullable: true
                type: string
              syncAllCustomResources:
                description: Also mirror every custom resource.
                nullable: true
                type: boolean
              syncResources:
                description: What to mirror. It may be empty.
                items:
                  description: Resources of one API group to mirror.
                  properties:
                    eventsInvolvedResources:
                      description: Those of `resources` whose Events are mirrored too, or `*`.
                      items:
                        type: string
                      nullable: true
                      type: array
                    group:
                      description: "The API group: empty for the core group, `*` for all."
                      type: string
                    labelSelector:
                      description: Only objects with these labels, in place of the member's selector.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Tests of single labels.
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For `In` and `NotIn` only.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that it must have, with these values.
                          type: object
                      type: object
                    namespaces:
                      description: Only these namespaces, in place of the member's list.
                      items:
                        type: string
                      nullable: true
                      type: array
                    resources:
                      description: Plural or singular names in any case, or `*`.
                      items:
                        type: string
                      type: array
                    versions:
                      description: >-
                        The versions, or `*`. By default, a custom kind's three most preferred, and a
                        built-in kind's stable ones.
                      items:
                        type: string
                      nullable: true
                      type: array
                  required:
                  - group
                  - resources
                  type: object
                type: array
              syncResourcesRefName:
                description: The name of a ClusterSyncResources whose entries are added.
                nullable: true
                type: string
              taints:
                description: They bar new placements by policies that do not tolerate them.
                items:
                  description: Keeps new placements off a member, unless their policy tolerates it.
                  properties:
                    effect:
                      description: >-
                        NoSchedule or NoExecute. Both bar new placements, and NoExecute evicts for
                        policies with failover. PreferNoSchedule bars nothing.
                      type: string
                    key:
                      description: The name that a toleration refers to.
                      type: string
                    value:
                      description: A value that a toleration may ask for.
                      type: string
                  type: object
                nullable: true
                type: array
              tokenData:
                description: A bearer token in base64.
                nullable: true
                type: string
              zones:
                description: Its zones, for policies to select by.
                items:
                  type: string
                nullable: true
                type: array
            type: object
          status:
            properties:
              apiserver:
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              host:
                description: Among several hosts, the one that mirrors it.
                type: string
              syncResources:
                items:
                  properties:
                    group:
                      type: string
                    resources:
                      items:
                        properties:
                          kind:
                            type: string
                          name:
                            type: string
                          namespaced:
                            type: boolean
                          syncConditions:
                            items:
                              properties:
                                initialListPhase:
                                  type: boolean
                                lastTransitionTime:
                                  type: string
                                message:
                                  type: string
                                reason:
                                  type: string
                                status:
                                  type: string
                                storageVersion:
                                  type: string
                                version:
                                  type: string
                              type: object
                            type: array
                        required:
                        - name
                        - kind
                        - namespaced
                        - syncConditions
                        type: object
                      type: array
                  required:
                  - group
                  - resources
                  type: object
                type: array
              version:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
