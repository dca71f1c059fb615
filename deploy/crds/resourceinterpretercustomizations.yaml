---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceinterpretercustomizations.config.karmada.io
spec:
  group: config.karmada.io
  names:
    kind: ResourceInterpreterCustomization
    listKind: ResourceInterpreterCustomizationList
    plural: resourceinterpretercustomizations
    singular: resourceinterpretercustomization
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Teaches Moorline a kind of template, with Lua scripts.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Lua scripts that say what the fields of one kind mean.
            properties:
              customizations:
                description: The scripts. Each is optional.
                properties:
                  componentResource:
                    description: Defines GetComponents(object), which returns the parts of a workload.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  dependencyInterpretation:
                    description: Defines GetDependencies(object), which returns the objects that it needs.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  healthInterpretation:
                    description: Defines InterpretHealth(observed), which returns true or false.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  replicaResource:
                    description: Defines GetReplicas(object), which returns a count and what one replica needs.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  replicaRevision:
                    description: Defines ReviseReplica(object, count), which returns the object with that count.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  retention:
                    description: Defines Retain(desired, observed), which returns the object to write.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  statusAggregation:
                    description: >-
                      Defines AggregateStatus(object, items), which returns the object with its
                      status.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                  statusReflection:
                    description: Defines ReflectStatus(observed), which returns the status to keep on the hub.
                    nullable: true
                    properties:
                      luaScript:
                        description: Its source, in Lua 5.1.
                        type: string
                    type: object
                type: object
              target:
                description: The templates that the scripts are for.
                properties:
                  apiVersion:
                    description: Such as argoproj.io/v1alpha1.
                    type: string
                  kind:
                    description: Such as Rollout.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
