"""Drives the cores: on Kafka, or on an in-memory bus."""
