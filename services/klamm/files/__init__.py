"""Reads what users write: files of jobs, queues and scenarios, CSV tables and traces."""
