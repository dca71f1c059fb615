---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: propagationpolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    kind: PropagationPolicy
    listKind: PropagationPolicyList
    plural: propagationpolicies
    shortNames:
    - pp
    singular: propagationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == 'Valid')].status
      name: Valid
      priority: 0
      type: string
    - jsonPath: .status.matched
      name: Matched
      priority: 0
      type: integer
    - jsonPath: .status.conditions[0].message
      name: Problem
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Says which templates go to which members.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which templates go to which members.
            properties:
              activationPreference:
                description: >-
                  Lazy lets a change of this policy reach a template only when that template next
                  changes.
                enum:
                - Lazy
                - null
                nullable: true
                type: string
              association:
                description: The older name of propagateDeps.
                type: boolean
              conflictResolution:
                description: "What to do when a member has such an object already: Abort (the default), or Overwrite it."
                enum:
                - Abort
                - Overwrite
                type: string
              dependentOverrides:
                description: Override policies that must exist before anything is sent.
                items:
                  type: string
                type: array
              failover:
                description: Moves the templates off a member that fails. Without it, they stay.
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
              placement:
                description: Where they go.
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
                          nullable: true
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
                              nullable: true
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
                              nullable: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                nullable: true
                                type: string
                              description: Labels that must have these values.
                              nullable: true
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
                                nullable: true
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
                                    nullable: true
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
                                    nullable: true
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      nullable: true
                                      type: string
                                    description: Labels that must have these values.
                                    nullable: true
                                    type: object
                                type: object
                            type: object
                          type: array
                      type: object
                    nullable: true
                    type: array
                  clusterAffinity:
                    description: The members that may be chosen.
                    nullable: true
                    properties:
                      clusterNames:
                        description: Only these members.
                        items:
                          type: string
                        nullable: true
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
                            nullable: true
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
                            nullable: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              nullable: true
                              type: string
                            description: Labels that must have these values.
                            nullable: true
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
                                  nullable: true
                                  properties:
                                    clusterNames:
                                      description: Only these members.
                                      items:
                                        type: string
                                      nullable: true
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
                                          nullable: true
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
                                          nullable: true
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            nullable: true
                                            type: string
                                          description: Labels that must have these values.
                                          nullable: true
                                          type: object
                                      type: object
                                  type: object
                                weight:
                                  description: The weight of each, from 1.
                                  format: int32
                                  type: integer
                              type: object
                            nullable: true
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
              preemption:
                description: >-
                  Always takes templates from policies of lower priority. Every selector then
                  needs a name.
                enum:
                - Always
                - Never
                type: string
              preserveResourcesOnDeletion:
                description: Leaves the members' objects in place when the template is deleted.
                type: boolean
              priority:
                description: Of the policies that select an unclaimed template, the highest wins.
                format: int32
                type: integer
              propagateDeps:
                description: >-
                  Also sends the ConfigMaps, Secrets, ServiceAccounts and claims that a template
                  names.
                type: boolean
              resourceSelectors:
                description: The templates. One selector that matches is enough.
                items:
                  description: Selects templates of one kind.
                  properties:
                    apiVersion:
                      description: The templates' apiVersion, exactly as they have it.
                      type: string
                    kind:
                      description: The templates' kind.
                      type: string
                    labelSelector:
                      description: Only templates with these labels.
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
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: Labels that must have these values.
                          nullable: true
                          type: object
                      type: object
                    name:
                      description: Only the template of this name. It makes labelSelector count for nothing.
                      nullable: true
                      type: string
                    namespace:
                      description: Only templates in this namespace.
                      type: string
                  type: object
                nullable: true
                type: array
              schedulePriority:
                description: Which templates are placed and moved first, when many are due.
                nullable: true
                properties:
                  priorityClassName:
                    description: The class's name.
                    type: string
                  priorityClassSource:
                    description: KubePriorityClass, which is the only one.
                    enum:
                    - KubePriorityClass
                    - null
                    nullable: true
                    type: string
                type: object
              schedulerName:
                description: The scheduler that places the templates. Moorline's own is default-scheduler.
                nullable: true
                type: string
              suspension:
                description: Pauses writes to members.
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
                        nullable: true
                        type: array
                    type: object
                  scheduling:
                    description: Pauses scheduling. Only a binding may set it.
                    nullable: true
                    type: boolean
                type: object
            type: object
          status:
            properties:
              conditions:
                description: Valid, and for a Bundle also the conditions of its binding.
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
              matched:
                description: How many templates it has claimed, or for an override policy has changed.
                format: uint
                minimum: 0
                type: integer
              observedGeneration:
                format: uint64
                minimum: 0
                type: integer
              templates:
                description: The first few of those.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
