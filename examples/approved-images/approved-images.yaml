grants:
  lookups:
    hub: [configmaps]
