apiVersion: v2
name: moorline
description: Mirrors many Kubernetes clusters into one searchable API
type: application
version: 0.1.0
appVersion: 0.1.0
