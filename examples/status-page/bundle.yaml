# One application as a unit. It goes to every member, and needs no selector.
apiVersion: moorline.io/v1alpha1
kind: Bundle
metadata:
  name: status-page
spec:
  path: status-page
  namespace: status
