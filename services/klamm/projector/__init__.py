"""Keeps the view in Redis. Flushed or stopped, Redis costs no job: the view is rebuilt."""
