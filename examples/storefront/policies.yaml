# Two thirds of the replicas go to east. The ConfigMap follows the Deployment that uses it.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: storefront
  namespace: storefront
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront}
  propagateDeps: true
  placement:
    replicaScheduling:
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [east]}, weight: 2}
          - {targetCluster: {clusterNames: [west]}, weight: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: west-registry
  namespace: storefront
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  overrideRules:
    - targetCluster: {clusterNames: [west]}
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: west.example.com}
