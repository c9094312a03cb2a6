"""Finds the names that users rely on, by walking the installed code.

Each finder yields pairs of a subject and its names. The release runs them too.
"""
