apiVersion: v2
name: dcosim
description: A dask cluster with mutual TLS, and a dcosim job that resumes when it is retried
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.26.0-0"
