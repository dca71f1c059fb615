---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadrebalancers.apps.karmada.io
spec:
  group: apps.karmada.io
  names:
    kind: WorkloadRebalancer
    listKind: WorkloadRebalancerList
    plural: workloadrebalancers
    singular: workloadrebalancer
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has the members of some templates chosen afresh, once.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which templates are rebalanced.
            properties:
              ttlSecondsAfterFinished:
                description: On a cluster hub, the object is deleted this long after it has finished.
                format: int32
                nullable: true
                type: integer
              workloads:
                description: The templates or Bundles.
                items:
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
                type: array
            required:
            - workloads
            type: object
          status:
            properties:
              finishTime:
                type: string
              observedGeneration:
                format: uint64
                minimum: 0
                type: integer
              observedWorkloads:
                items:
                  properties:
                    reason:
                      type: string
                    result:
                      description: Successful once its reschedule has been asked for, or else Failed.
                      type: string
                    workload:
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
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
