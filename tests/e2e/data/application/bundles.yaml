apiVersion: moorline.io/v1alpha1
kind: Bundle
metadata: {name: operator}
spec:
  path: chart
  namespace: operator
  valuesFiles: [production.yaml]
  values: {tag: "1.0"}
---
apiVersion: moorline.io/v1alpha1
kind: Bundle
metadata: {name: web}
spec: {path: web/live, namespace: shop}
---
apiVersion: moorline.io/v1alpha1
kind: Bundle
metadata: {name: metrics}
spec: {path: plain, namespace: metrics}
