apiVersion: v2
name: klamm
description: A multi-tenant batch job scheduler whose only source of truth is Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
