replicas: 2
legacy: yes
