"""Runs attempts as containers of this machine's Docker engine.

The engine holds all that the next executor needs: a container's label is its note, and one that
Klamm stops is first renamed to say why. Its exit code then cannot be taken for its own.
"""
