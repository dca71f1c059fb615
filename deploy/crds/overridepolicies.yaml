---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overridepolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    kind: OverridePolicy
    listKind: OverridePolicyList
    plural: overridepolicies
    shortNames:
    - op
    singular: overridepolicy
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
        description: Changes templates on their way to some members.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How templates are changed on their way to members.
            properties:
              overrideRules:
                description: The changes, made in order.
                items:
                  description: Changes for some members.
                  properties:
                    overriders:
                      description: The changes.
                      properties:
                        annotationsOverrider:
                          description: Changes to the object's annotations.
                          items:
                            description: Changes labels or annotations.
                            properties:
                              operator:
                                description: add sets the keys; replace and remove act on those that are present.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              value:
                                additionalProperties:
                                  type: string
                                description: The keys and their values.
                                type: object
                            type: object
                          type: array
                        argsOverrider:
                          description: Changes to a container's arguments.
                          items:
                            description: Changes a container's command or arguments.
                            properties:
                              containerName:
                                description: The container or init container.
                                type: string
                              operator:
                                description: add appends the words; remove takes out all that equal one of them.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              value:
                                description: The words.
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        commandOverrider:
                          description: Changes to a container's command.
                          items:
                            description: Changes a container's command or arguments.
                            properties:
                              containerName:
                                description: The container or init container.
                                type: string
                              operator:
                                description: add appends the words; remove takes out all that equal one of them.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              value:
                                description: The words.
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        fieldOverrider:
                          description: Changes within a string that holds JSON or YAML.
                          items:
                            description: >-
                              Changes a document that is held in a string. Its comments and the order of its
                              keys are lost.
                            properties:
                              fieldPath:
                                description: A JSON pointer to the string.
                                type: string
                              json:
                                description: The changes, if it holds JSON.
                                items:
                                  description: One change within a document.
                                  properties:
                                    operator:
                                      description: The JSON Patch operation.
                                      enum:
                                      - add
                                      - remove
                                      - replace
                                      - null
                                      nullable: true
                                      type: string
                                    subPath:
                                      description: A JSON pointer into the document.
                                      type: string
                                    value:
                                      description: The value for add and replace.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                type: array
                              yaml:
                                description: The changes, if it holds YAML.
                                items:
                                  description: One change within a document.
                                  properties:
                                    operator:
                                      description: The JSON Patch operation.
                                      enum:
                                      - add
                                      - remove
                                      - replace
                                      - null
                                      nullable: true
                                      type: string
                                    subPath:
                                      description: A JSON pointer into the document.
                                      type: string
                                    value:
                                      description: The value for add and replace.
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                type: array
                            type: object
                          type: array
                        imageOverrider:
                          description: Changes to a part of the containers' images.
                          items:
                            description: Changes one part of an image's name.
                            properties:
                              component:
                                description: The part. Tag stands for the tag and the digest.
                                enum:
                                - Registry
                                - Repository
                                - Tag
                                - null
                                nullable: true
                                type: string
                              operator:
                                description: add appends to the part, replace sets it, and remove clears it.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              predicate:
                                description: The one image to change. Without it, that of every container and init container.
                                nullable: true
                                properties:
                                  path:
                                    description: A JSON pointer to it.
                                    type: string
                                type: object
                              value:
                                description: The text to append or set.
                                type: string
                            type: object
                          type: array
                        labelsOverrider:
                          description: Changes to the object's labels.
                          items:
                            description: Changes labels or annotations.
                            properties:
                              operator:
                                description: add sets the keys; replace and remove act on those that are present.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              value:
                                additionalProperties:
                                  type: string
                                description: The keys and their values.
                                type: object
                            type: object
                          type: array
                        plaintext:
                          description: Changes to any field, as a JSON Patch.
                          items:
                            description: One change to the object.
                            properties:
                              operator:
                                description: The JSON Patch operation.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              path:
                                description: A JSON pointer into the object.
                                type: string
                              value:
                                description: The value for add and replace.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type: array
                      type: object
                    targetCluster:
                      description: The members. Without it, all.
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
                type: array
              overriders:
                description: The older form of one rule's overriders.
                properties:
                  annotationsOverrider:
                    description: Changes to the object's annotations.
                    items:
                      description: Changes labels or annotations.
                      properties:
                        operator:
                          description: add sets the keys; replace and remove act on those that are present.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        value:
                          additionalProperties:
                            type: string
                          description: The keys and their values.
                          type: object
                      type: object
                    type: array
                  argsOverrider:
                    description: Changes to a container's arguments.
                    items:
                      description: Changes a container's command or arguments.
                      properties:
                        containerName:
                          description: The container or init container.
                          type: string
                        operator:
                          description: add appends the words; remove takes out all that equal one of them.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        value:
                          description: The words.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  commandOverrider:
                    description: Changes to a container's command.
                    items:
                      description: Changes a container's command or arguments.
                      properties:
                        containerName:
                          description: The container or init container.
                          type: string
                        operator:
                          description: add appends the words; remove takes out all that equal one of them.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        value:
                          description: The words.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  fieldOverrider:
                    description: Changes within a string that holds JSON or YAML.
                    items:
                      description: >-
                        Changes a document that is held in a string. Its comments and the order of its
                        keys are lost.
                      properties:
                        fieldPath:
                          description: A JSON pointer to the string.
                          type: string
                        json:
                          description: The changes, if it holds JSON.
                          items:
                            description: One change within a document.
                            properties:
                              operator:
                                description: The JSON Patch operation.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              subPath:
                                description: A JSON pointer into the document.
                                type: string
                              value:
                                description: The value for add and replace.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type: array
                        yaml:
                          description: The changes, if it holds YAML.
                          items:
                            description: One change within a document.
                            properties:
                              operator:
                                description: The JSON Patch operation.
                                enum:
                                - add
                                - remove
                                - replace
                                - null
                                nullable: true
                                type: string
                              subPath:
                                description: A JSON pointer into the document.
                                type: string
                              value:
                                description: The value for add and replace.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          type: array
                      type: object
                    type: array
                  imageOverrider:
                    description: Changes to a part of the containers' images.
                    items:
                      description: Changes one part of an image's name.
                      properties:
                        component:
                          description: The part. Tag stands for the tag and the digest.
                          enum:
                          - Registry
                          - Repository
                          - Tag
                          - null
                          nullable: true
                          type: string
                        operator:
                          description: add appends to the part, replace sets it, and remove clears it.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        predicate:
                          description: The one image to change. Without it, that of every container and init container.
                          nullable: true
                          properties:
                            path:
                              description: A JSON pointer to it.
                              type: string
                          type: object
                        value:
                          description: The text to append or set.
                          type: string
                      type: object
                    type: array
                  labelsOverrider:
                    description: Changes to the object's labels.
                    items:
                      description: Changes labels or annotations.
                      properties:
                        operator:
                          description: add sets the keys; replace and remove act on those that are present.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        value:
                          additionalProperties:
                            type: string
                          description: The keys and their values.
                          type: object
                      type: object
                    type: array
                  plaintext:
                    description: Changes to any field, as a JSON Patch.
                    items:
                      description: One change to the object.
                      properties:
                        operator:
                          description: The JSON Patch operation.
                          enum:
                          - add
                          - remove
                          - replace
                          - null
                          nullable: true
                          type: string
                        path:
                          description: A JSON pointer into the object.
                          type: string
                        value:
                          description: The value for add and replace.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    type: array
                type: object
              resourceSelectors:
                description: The templates. Without selectors, all in the policy's scope.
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
              targetCluster:
                description: The older form of one rule's targetCluster.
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
