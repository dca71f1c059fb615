apiVersion: v1
kind: Service
metadata: {name: metrics, labels: {version: "1.0"}}
spec:
  ports: [{name: https, port: 443}]
---
apiVersion: v1
kind: Secret
metadata: {name: metrics}
stringData: {address: metrics.example.com}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec:
  group: metrics.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: on
  service: {name: metrics, namespace: metrics}
