apiVersion: v2
name: operator
version: 1.0.0
kubeVersion: ">=1.25.0-0"
