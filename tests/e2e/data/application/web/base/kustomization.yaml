resources: [web.yaml]
configMapGenerator:
  - name: web
    literals: [VERSION=1.0]
