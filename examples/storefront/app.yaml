apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: storefront
spec:
  replicas: 6
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: app
          image: registry.example.com/storefront:1.0
          envFrom:
            - configMapRef: {name: greeting}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting
  namespace: storefront
data:
  GREETING: Welcome
