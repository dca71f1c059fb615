grants:
  sql: [mirror]
