apiVersion: v1
kind: Service
metadata:
  name: status-page
spec:
  selector: {app: status-page}
  ports:
    - {name: http, port: 80}
