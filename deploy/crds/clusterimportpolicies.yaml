---
# Made by `moorline crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterimportpolicies.policy.clusterpedia.io
spec:
  group: policy.clusterpedia.io
  names:
    kind: ClusterImportPolicy
    listKind: ClusterImportPolicyList
    plural: clusterimportpolicies
    singular: clusterimportpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == 'Validated')].reason
      name: Validated
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type == 'Reconciling')].reason
      name: Reconciling
      priority: 0
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Imports members from another system's objects.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Makes a member of each selected object of one type. The templates are Go's.
            properties:
              creationCondition:
                description: >-
                  The PediaCluster is made once this gives `true`. It sees `.source` and
                  `.references`.
                type: string
              nameTemplate:
                description: Gives the member's name. It sees `.source`.
                type: string
              references:
                description: Further objects for the templates to read, found in this order.
                items:
                  description: One object that goes with a source, such as the Secret with its credentials.
                  properties:
                    group:
                      description: The API group, empty for the core group.
                      type: string
                    key:
                      description: Later templates see the object as `.references.KEY`.
                      type: string
                    nameTemplate:
                      description: Gives its name. It sees `.source` and the earlier `.references`.
                      type: string
                    namespaceTemplate:
                      description: Gives its namespace, unless it is cluster-scoped.
                      nullable: true
                      type: string
                    resource:
                      description: The plural name.
                      type: string
                    versions:
                      description: The first of these that the hub serves is read; by default, the preferred one.
                      items:
                        type: string
                      nullable: true
                      type: array
                  required:
                  - key
                  - group
                  - resource
                  - nameTemplate
                  type: object
                nullable: true
                type: array
              source:
                description: The objects on the hub that stand for clusters.
                properties:
                  group:
                    description: The API group, empty for the core group.
                    type: string
                  resource:
                    description: The plural name.
                    type: string
                  selectorTemplate:
                    description: >-
                      Selects an object by giving `true`. It sees `.source`. By default all are
                      selected.
                    nullable: true
                    type: string
                  versions:
                    description: The first of these that the hub serves is read; by default, the preferred one.
                    items:
                      type: string
                    nullable: true
                    type: array
                required:
                - group
                - resource
                type: object
              template:
                description: Gives the PediaCluster, as YAML or JSON. It sees `.source` and `.references`.
                type: string
            required:
            - source
            - nameTemplate
            - template
            - creationCondition
            type: object
          status:
            properties:
              conditions:
                description: "`Validated` and `Reconciling`."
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
