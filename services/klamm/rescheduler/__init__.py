"""Owns a job's whole life: which attempts are wanted, its follow-ups, its outcome and its TTL."""
