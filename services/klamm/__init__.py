"""Klamm: a multi-tenant batch job scheduler whose only source of truth is Kafka."""
