---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pediaclusterlifecycles.policy.clusterpedia.io
spec:
  group: policy.clusterpedia.io
  names:
    kind: PediaClusterLifecycle
    listKind: PediaClusterLifecycleList
    plural: pediaclusterlifecycles
    singular: pediaclusterlifecycle
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == 'Created')].reason
      name: Created
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Updating')].reason
      name: Updating
      priority: 0
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The import of one member.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              Keeps the PediaCluster of the same name in step with one source. A
              ClusterImportPolicy writes it.
            properties:
              creationCondition:
                description: The policy's `creationCondition`.
                type: string
              references:
                description: The policy's references, each at the version that was settled on.
                items:
                  properties:
                    group:
                      type: string
                    key:
                      type: string
                    nameTemplate:
                      type: string
                    namespaceTemplate:
                      type: string
                    resource:
                      type: string
                    version:
                      type: string
                  required:
                  - key
                  - group
                  - version
                  - resource
                  - nameTemplate
                  type: object
                type: array
              source:
                description: One object on the hub.
                properties:
                  group:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resource:
                    type: string
                  version:
                    type: string
                required:
                - group
                - version
                - resource
                - name
                type: object
              template:
                description: The policy's `template`.
                type: string
            required:
            - source
            - template
            - creationCondition
            type: object
          status:
            properties:
              conditions:
                description: "`Created` and `Updating`."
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
              references:
                description: The referenced objects that were found.
                items:
                  description: One object on the hub.
                  properties:
                    group:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      type: string
                    version:
                      type: string
                  required:
                  - group
                  - version
                  - resource
                  - name
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
