grants:
  lookups:
    mirror: [services]
