resources: [../base]
namePrefix: live-
images:
  - {name: registry.example.com/web, newTag: "1.0"}
