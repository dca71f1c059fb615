apiVersion: example.com/v1
kind: Cache
metadata:
  name: sessions
  namespace: shop
spec:
  size: 3
status:
  ready: 2
