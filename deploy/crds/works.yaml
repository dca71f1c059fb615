---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: works.work.karmada.io
spec:
  group: work.karmada.io
  names:
    kind: Work
    listKind: WorkList
    plural: works
    shortNames:
    - wk
    singular: work
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.kind
      name: Kind
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Applied')].status
      name: Applied
      priority: 0
      type: string
    - jsonPath: .status.manifestStatuses[0].health
      name: Health
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.status == 'False')].message
      name: Waiting
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What has been released of one template to one member.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One object, as it is to be in one member.
            properties:
              deleteVolumes:
                type: boolean
              dependencies:
                description: What must be in the member first.
                items:
                  description: An object in the same namespace.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              member:
                type: string
              onConflict:
                description: "What to do if the member has such an object already: Abort, Overwrite, or Accept it as it is."
                enum:
                - Abort
                - Overwrite
                - Accept
                type: string
              origin:
                description: The identity of the hub that last had the template.
                type: string
              overrides:
                description: The override policies that shaped it, in order, as NAMESPACE/NAME or NAME.
                items:
                  type: string
                type: array
              preserveResourcesOnDeletion:
                type: boolean
              replicas:
                description: The member's share, if the kind has replicas.
                format: uint32
                minimum: 0
                nullable: true
                type: integer
              suspendDispatching:
                type: boolean
              template:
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
              withdrawing:
                description: The object is being taken out of the member.
                type: boolean
              workload:
                properties:
                  digest:
                    description: A hash of the whole object.
                    type: string
                  manifests:
                    description: >-
                      The one object, less its credentials and the values that outbound filters have
                      put in.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  sealed:
                    description: The whole object, encrypted with the host's key, if `manifests` hides any of it.
                    nullable: true
                    type: string
                type: object
            type: object
          status:
            properties:
              conditions:
                description: Applied and Dispatching.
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
              healthySince:
                description: Since when what was last applied has been healthy.
                nullable: true
                type: string
              lastApplied:
                description: What the last successful write left in the member.
                nullable: true
                properties:
                  dependencies:
                    description: They stay until a version that does without them has been applied.
                    items:
                      description: An object in the same namespace.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                      type: object
                    type: array
                  digest:
                    type: string
                  fields:
                    description: >-
                      A hash of the fields that Moorline then owned. Whoever changes one takes it
                      over, which changes the hash.
                    type: string
                type: object
              manifestStatuses:
                items:
                  properties:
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
                    identifier:
                      description: The object in the member.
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
                    status:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              observedGeneration:
                description: The generation that the conditions speak of.
                format: uint64
                minimum: 0
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
