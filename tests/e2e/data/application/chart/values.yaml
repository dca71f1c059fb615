tag: latest
replicas: 1
legacy: false
