"""Runs attempts as containers of this machine's Docker engine.

The engine holds all that the next executor needs: a label on each container describes its attempt.
Before Klamm stops a container it renames it to say why, so that the exit code is not mistaken for
the job's own.
"""
