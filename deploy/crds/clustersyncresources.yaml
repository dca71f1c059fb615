---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustersyncresources.cluster.clusterpedia.io
spec:
  group: cluster.clusterpedia.io
  names:
    kind: ClusterSyncResources
    listKind: ClusterSyncResourcesList
    plural: clustersyncresources
    singular: clustersyncresources
  scope: Cluster
  versions:
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Resources to mirror, for the PediaClusters that name it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A list of resources that several members share.
            properties:
              syncResources:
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
            required:
            - syncResources
            type: object
        type: object
    served: true
    storage: true
