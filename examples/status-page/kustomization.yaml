resources:
  - service.yaml
configMapGenerator:
  - name: status-page
    literals:
      - MESSAGE=All is well
