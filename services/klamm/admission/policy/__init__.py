"""Admission's decisions. Each is returned as a value, for a handler to carry out.

Nothing here changes a job or its charge. A cycle only notes which shapes it has found inadmissible,
and when to look again.
"""
