settings:
  labels: [team]
grants:
  lookups:
    mirror: [namespaces]
