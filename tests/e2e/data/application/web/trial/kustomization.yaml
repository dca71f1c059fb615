resources: [../base]
namePrefix: trial-
images:
  - {name: registry.example.com/web, newTag: "1.0"}
