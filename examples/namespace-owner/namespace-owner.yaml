settings:
  url: https://owners.example.com/namespaces
grants:
  http: [owners.example.com]
