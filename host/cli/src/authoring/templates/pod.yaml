apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels:
    app: web
spec:
  containers:
    - name: web
      image: registry.example.com/web:1.4
      env:
        - name: DB_PASSWORD
          value: example
status:
  phase: Running
