---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustertaintpolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    kind: ClusterTaintPolicy
    listKind: ClusterTaintPolicyList
    plural: clustertaintpolicies
    singular: clustertaintpolicy
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Taints members by their readiness.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which members get which taints, and when.
            properties:
              addOnConditions:
                description: The taints are added when all of these hold.
                items:
                  description: A test of one of a member's conditions.
                  properties:
                    conditionType:
                      description: Ready, which is the only one.
                      type: string
                    operator:
                      description: In (the default) or NotIn.
                      enum:
                      - In
                      - NotIn
                      type: string
                    statusValues:
                      description: Any of True, False and Unknown.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              removeOnConditions:
                description: They are removed when all of these hold.
                items:
                  description: A test of one of a member's conditions.
                  properties:
                    conditionType:
                      description: Ready, which is the only one.
                      type: string
                    operator:
                      description: In (the default) or NotIn.
                      enum:
                      - In
                      - NotIn
                      type: string
                    statusValues:
                      description: Any of True, False and Unknown.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              taints:
                description: The taints.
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
                type: array
              targetClusters:
                description: The members. By default, all.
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
            type: object
        type: object
    served: true
    storage: true
