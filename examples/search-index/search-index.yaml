match:
  kinds: [ConfigMap, Deployment]
grants:
  # The file sql/search-index.db in the host's data folder.
  sql: [search-index]
