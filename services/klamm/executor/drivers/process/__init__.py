"""Runs attempts as processes of this machine, through a keeper that outlives the executor."""
