---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcebindings.work.karmada.io
spec:
  group: work.karmada.io
  names:
    kind: ClusterResourceBinding
    listKind: ClusterResourceBindingList
    plural: clusterresourcebindings
    shortNames:
    - crb
    singular: clusterresourcebinding
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == 'Scheduled')].status
      name: Scheduled
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Synced')].status
      name: Synced
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'FullyApplied')].status
      name: FullyApplied
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Healthy')].status
      name: Healthy
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.status == 'False')].message
      name: Waiting
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Where one template is placed.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: |-
              One template's placement. All but `clusters`, `gracefulEvictionTasks`, `rescheduleTriggeredAt` and
              `suspension.scheduling` follows from the template and its policy.
            properties:
              clusters:
                description: What the scheduler has chosen.
                items:
                  description: A member that gets the template.
                  properties:
                    name:
                      description: The member's name.
                      type: string
                    replicas:
                      description: Its replicas, if the kind has any.
                      format: int32
                      minimum: 0
                      nullable: true
                      type: integer
                  type: object
                type: array
              components:
                description: >-
                  The parts of a workload that has several kinds of pod, as its interpreter lists
                  them.
                items:
                  properties:
                    name:
                      type: string
                    replicaRequirements:
                      description: What one replica needs.
                      nullable: true
                      properties:
                        nodeClaim:
                          description: Its nodeSelector, tolerations and hardNodeAffinity, which say what nodes count.
                          x-kubernetes-preserve-unknown-fields: true
                        priorityClassName:
                          description: The name of its priority class.
                          type: string
                        resourceRequest:
                          additionalProperties:
                            type: string
                          description: Its requests, by resource.
                          type: object
                      type: object
                    replicas:
                      format: uint32
                      minimum: 0
                      type: integer
                  type: object
                type: array
              conflictResolution:
                enum:
                - Abort
                - Overwrite
                type: string
              deleteVolumes:
                description: A volume or claim is deleted from a member when it is withdrawn.
                type: boolean
              failover:
                description: Moves templates off a member that has failed.
                nullable: true
                properties:
                  application:
                    description: Also leaves a healthy member in which the workload is degraded.
                    nullable: true
                    properties:
                      decisionConditions:
                        description: When it moves.
                        properties:
                          tolerationSeconds:
                            description: How long it must have been degraded. 300 by default.
                            format: int32
                            nullable: true
                            type: integer
                        type: object
                      gracePeriodSeconds:
                        description: >-
                          After this long, an old copy that serves nothing goes even if the new one is
                          not healthy. 600 by default.
                        format: int32
                        nullable: true
                        type: integer
                      purgeMode:
                        description: >-
                          Gracefully (the default), Directly, or Never, which keeps the old copy until a
                          person lets it go.
                        enum:
                        - Gracefully
                        - Directly
                        - Never
                        type: string
                      statePreservation:
                        description: What the new copy is told of the old one.
                        nullable: true
                        properties:
                          rules:
                            description: One for each label.
                            items:
                              description: One label of the new copy.
                              properties:
                                aliasLabelName:
                                  description: Its key.
                                  type: string
                                jsonPath:
                                  description: Where its value is in the old copy's status, such as {.jobStatus.jobId}.
                                  type: string
                              type: object
                            type: array
                        type: object
                    type: object
                  cluster:
                    description: How a member that has failed, or has a NoExecute taint, is left.
                    nullable: true
                    properties:
                      purgeMode:
                        description: >-
                          Gracefully (the default) removes the old copy once the new one is healthy.
                          Directly never runs two.
                        enum:
                        - Gracefully
                        - Directly
                        - Never
                        type: string
                      statePreservation:
                        description: What the new copy is told of the old one.
                        nullable: true
                        properties:
                          rules:
                            description: One for each label.
                            items:
                              description: One label of the new copy.
                              properties:
                                aliasLabelName:
                                  description: Its key.
                                  type: string
                                jsonPath:
                                  description: Where its value is in the old copy's status, such as {.jobStatus.jobId}.
                                  type: string
                              type: object
                            type: array
                        type: object
                    type: object
                type: object
              gracefulEvictionTasks:
                description: The members that it has been moved from, and that still have a copy.
                items:
                  description: An old copy that is to go.
                  properties:
                    clustersBeforeFailover:
                      items:
                        type: string
                      type: array
                    creationTimestamp:
                      type: string
                    fromCluster:
                      type: string
                    gracePeriodSeconds:
                      description: >-
                        After this long, a copy that serves nothing goes even if the new one is not
                        healthy.
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      type: string
                    preservedLabelState:
                      additionalProperties:
                        type: string
                      description: The labels that the new copies are given.
                      type: object
                    purgeMode:
                      enum:
                      - Gracefully
                      - Directly
                      - Never
                      type: string
                    reason:
                      type: string
                    replicas:
                      description: The member's share before the move.
                      format: uint32
                      minimum: 0
                      nullable: true
                      type: integer
                    suppressDeletion:
                      description: While it is true, the copy stays.
                      nullable: true
                      type: boolean
                  type: object
                type: array
              placement:
                description: Absent if the template goes only where others need it.
                nullable: true
                properties:
                  clusterAffinities:
                    description: "In place of clusterAffinity: groups of members, of which the first that fits is used."
                    items:
                      description: A named group of members, with those that take what it cannot hold.
                      properties:
                        affinityName:
                          description: The name that a binding's status reports.
                          type: string
                        clusterNames:
                          description: Only these members.
                          items:
                            type: string
                          type: array
                        exclude:
                          description: Never these members.
                          items:
                            type: string
                          type: array
                        fieldSelector:
                          description: Only members of this provider, region or zone.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: The conditions, with In or NotIn.
                              items:
                                description: One condition on a label or field.
                                properties:
                                  key:
                                    description: The label or field.
                                    type: string
                                  operator:
                                    description: How it is tested.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - null
                                    nullable: true
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                          type: object
                        labelSelector:
                          description: Only members with these labels.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Further conditions.
                              items:
                                description: One condition on a label or field.
                                properties:
                                  key:
                                    description: The label or field.
                                    type: string
                                  operator:
                                    description: How it is tested.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    - null
                                    nullable: true
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must have these values.
                              type: object
                          type: object
                        overflowAffinities:
                          description: Further groups, filled in order and emptied in reverse.
                          items:
                            description: A group of members for the replicas that earlier groups cannot hold.
                            properties:
                              affinityName:
                                description: The group's name.
                                type: string
                              clusterNames:
                                description: Only these members.
                                items:
                                  type: string
                                type: array
                              exclude:
                                description: Never these members.
                                items:
                                  type: string
                                type: array
                              fieldSelector:
                                description: Only members of this provider, region or zone.
                                nullable: true
                                properties:
                                  matchExpressions:
                                    description: The conditions, with In or NotIn.
                                    items:
                                      description: One condition on a label or field.
                                      properties:
                                        key:
                                          description: The label or field.
                                          type: string
                                        operator:
                                          description: How it is tested.
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                          - null
                                          nullable: true
                                          type: string
                                        values:
                                          description: The values for In and NotIn.
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    type: array
                                type: object
                              labelSelector:
                                description: Only members with these labels.
                                nullable: true
                                properties:
                                  matchExpressions:
                                    description: Further conditions.
                                    items:
                                      description: One condition on a label or field.
                                      properties:
                                        key:
                                          description: The label or field.
                                          type: string
                                        operator:
                                          description: How it is tested.
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                          - null
                                          nullable: true
                                          type: string
                                        values:
                                          description: The values for In and NotIn.
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: Labels that must have these values.
                                    type: object
                                type: object
                            type: object
                          type: array
                      type: object
                    type: array
                  clusterAffinity:
                    description: The members that may be chosen.
                    nullable: true
                    properties:
                      clusterNames:
                        description: Only these members.
                        items:
                          type: string
                        type: array
                      exclude:
                        description: Never these members.
                        items:
                          type: string
                        type: array
                      fieldSelector:
                        description: Only members of this provider, region or zone.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: The conditions, with In or NotIn.
                            items:
                              description: One condition on a label or field.
                              properties:
                                key:
                                  description: The label or field.
                                  type: string
                                operator:
                                  description: How it is tested.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - null
                                  nullable: true
                                  type: string
                                values:
                                  description: The values for In and NotIn.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            type: array
                        type: object
                      labelSelector:
                        description: Only members with these labels.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: Further conditions.
                            items:
                              description: One condition on a label or field.
                              properties:
                                key:
                                  description: The label or field.
                                  type: string
                                operator:
                                  description: How it is tested.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - null
                                  nullable: true
                                  type: string
                                values:
                                  description: The values for In and NotIn.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that must have these values.
                            type: object
                        type: object
                    type: object
                  clusterTolerations:
                    description: Taints that do not bar a member.
                    items:
                      description: Lets templates onto members with a matching taint.
                      properties:
                        effect:
                          description: The taint's effect. Leave it out to match every effect.
                          type: string
                        key:
                          description: The taint's key. Leave it out to match every key.
                          type: string
                        operator:
                          description: Equal (the default) compares the value; Exists takes any.
                          type: string
                        tolerationSeconds:
                          description: "With failover: how long a template stays after a NoExecute taint appears. Leave it out to stay for ever."
                          format: int64
                          nullable: true
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                  replicaScheduling:
                    description: How replicas are shared. Without it, each member runs them all.
                    nullable: true
                    properties:
                      replicaDivisionPreference:
                        description: Weighted (the default) uses every member; Aggregated uses as few as will do.
                        enum:
                        - Aggregated
                        - Weighted
                        type: string
                      replicaSchedulingType:
                        description: Divided (the default) shares them out; Duplicated gives each member all.
                        enum:
                        - Duplicated
                        - Divided
                        type: string
                      weightPreference:
                        description: The weights. Without it, all members weigh the same.
                        nullable: true
                        properties:
                          dynamicWeight:
                            description: Weighs members by their free capacity, in place of staticWeightList.
                            enum:
                            - AvailableReplicas
                            - null
                            nullable: true
                            type: string
                          staticWeightList:
                            description: Fixed weights. A member has the largest that matches it.
                            items:
                              description: The weight of some members.
                              properties:
                                targetCluster:
                                  description: The members.
                                  properties:
                                    clusterNames:
                                      description: Only these members.
                                      items:
                                        type: string
                                      type: array
                                    exclude:
                                      description: Never these members.
                                      items:
                                        type: string
                                      type: array
                                    fieldSelector:
                                      description: Only members of this provider, region or zone.
                                      nullable: true
                                      properties:
                                        matchExpressions:
                                          description: The conditions, with In or NotIn.
                                          items:
                                            description: One condition on a label or field.
                                            properties:
                                              key:
                                                description: The label or field.
                                                type: string
                                              operator:
                                                description: How it is tested.
                                                enum:
                                                - In
                                                - NotIn
                                                - Exists
                                                - DoesNotExist
                                                - null
                                                nullable: true
                                                type: string
                                              values:
                                                description: The values for In and NotIn.
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                      type: object
                                    labelSelector:
                                      description: Only members with these labels.
                                      nullable: true
                                      properties:
                                        matchExpressions:
                                          description: Further conditions.
                                          items:
                                            description: One condition on a label or field.
                                            properties:
                                              key:
                                                description: The label or field.
                                                type: string
                                              operator:
                                                description: How it is tested.
                                                enum:
                                                - In
                                                - NotIn
                                                - Exists
                                                - DoesNotExist
                                                - null
                                                nullable: true
                                                type: string
                                              values:
                                                description: The values for In and NotIn.
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: Labels that must have these values.
                                          type: object
                                      type: object
                                  type: object
                                weight:
                                  description: The weight of each, from 1.
                                  format: int32
                                  type: integer
                              type: object
                            type: array
                        type: object
                    type: object
                  spreadConstraints:
                    description: How many members, regions, zones or other groups to choose.
                    items:
                      description: Bounds the number of members, or of groups of them.
                      properties:
                        maxGroups:
                          description: The most to choose; 0, the default, sets no limit.
                          format: int32
                          type: integer
                        minGroups:
                          description: The fewest to choose; 1 by default.
                          format: int32
                          type: integer
                        spreadByField:
                          description: "What is counted: cluster (the default), region, zone or provider."
                          enum:
                          - cluster
                          - region
                          - zone
                          - provider
                          type: string
                        spreadByLabel:
                          description: "In place of spreadByField: the members' label whose values are counted."
                          type: string
                      type: object
                    type: array
                  workloadAffinity:
                    description: Keeps templates together or apart, by their labels.
                    nullable: true
                    properties:
                      affinity:
                        description: A template goes only to members that have the others of its group.
                        nullable: true
                        properties:
                          groupByLabelKey:
                            description: The key of the label.
                            type: string
                        type: object
                      antiAffinity:
                        description: A template goes only to members that have no other of its group.
                        nullable: true
                        properties:
                          groupByLabelKey:
                            description: The key of the label.
                            type: string
                        type: object
                    type: object
                type: object
              preserveResourcesOnDeletion:
                type: boolean
              propagateDeps:
                type: boolean
              replicaRequirements:
                description: What one replica needs.
                nullable: true
                properties:
                  nodeClaim:
                    description: Its nodeSelector, tolerations and hardNodeAffinity, which say what nodes count.
                    x-kubernetes-preserve-unknown-fields: true
                  priorityClassName:
                    description: The name of its priority class.
                    type: string
                  resourceRequest:
                    additionalProperties:
                      type: string
                    description: Its requests, by resource.
                    type: object
                type: object
              replicas:
                description: Absent for a kind that has no replicas.
                format: uint32
                minimum: 0
                nullable: true
                type: integer
              requiredBy:
                description: The first few of the templates that need this one.
                items:
                  properties:
                    clusters:
                      items:
                        description: A member that gets the template.
                        properties:
                          name:
                            description: The member's name.
                            type: string
                          replicas:
                            description: Its replicas, if the kind has any.
                            format: int32
                            minimum: 0
                            nullable: true
                            type: integer
                        type: object
                      type: array
                    name:
                      description: The name of its binding.
                      type: string
                    namespace:
                      type: string
                  type: object
                type: array
              rescheduleTriggeredAt:
                description: Set it to the present time to have the replicas divided afresh.
                nullable: true
                type: string
              resource:
                description: An object on the hub.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    type: string
                type: object
              schedulePriority:
                nullable: true
                properties:
                  priority:
                    format: int32
                    type: integer
                type: object
              schedulerName:
                nullable: true
                type: string
              suspension:
                description: What is paused.
                nullable: true
                properties:
                  dispatching:
                    description: Pauses writes to every member.
                    nullable: true
                    type: boolean
                  dispatchingOnClusters:
                    description: Pauses writes to some members.
                    nullable: true
                    properties:
                      clusterNames:
                        description: Their names.
                        items:
                          type: string
                        type: array
                    type: object
                  scheduling:
                    description: Pauses scheduling. Only a binding may set it.
                    nullable: true
                    type: boolean
                type: object
              templateDigest:
                description: A hash of the template's content, so that each edit is a new generation.
                type: string
            type: object
          status:
            properties:
              aggregatedStatus:
                items:
                  properties:
                    applied:
                      description: Whether the member has what its Work holds.
                      type: boolean
                    appliedMessage:
                      type: string
                    clusterName:
                      type: string
                    health:
                      description: Unknown until the member's controller has seen the object's present version.
                      enum:
                      - Healthy
                      - Unhealthy
                      - Unknown
                      type: string
                    healthMessage:
                      description: What its interpreter says of its health.
                      nullable: true
                      type: string
                    healthySince:
                      description: Since when the present version has been healthy.
                      nullable: true
                      type: string
                    heldMessage:
                      description: Why the present version is not released to this member.
                      type: string
                    status:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    upToDate:
                      description: Whether that is also the present version.
                      type: boolean
                  type: object
                type: array
              conditions:
                description: >-
                  Scheduled, Synced, FullyApplied and Healthy; and Evicted, while it should leave
                  a member and has not.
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
              lastScheduledTime:
                nullable: true
                type: string
              ruledOut:
                description: The first few members that the scheduler passed over.
                items:
                  properties:
                    clusterName:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              schedulerObservedGeneration:
                description: The last generation that was scheduled.
                format: uint64
                minimum: 0
                type: integer
              schedulerObservingAffinityName:
                description: Which of `clusterAffinities` is in use.
                nullable: true
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
