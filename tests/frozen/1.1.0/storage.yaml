grants:
  sql: ["server:postgres"]
