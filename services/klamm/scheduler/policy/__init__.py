"""The scheduler's decisions. Each is returned as a value, for a handler to carry out.

Nothing here changes a job, a node or a hold. A cycle only notes in the pool what it has ruled out,
and when to look again.
"""
