grants:
  lookups:
    mirror: [pods]
