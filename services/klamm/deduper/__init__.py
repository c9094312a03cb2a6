"""Decides whether a job already exists, and owns the definitions of queues."""
