"""Kueue's manifests of queues, and of the definitions around them.

Each field is honoured, or refused by name. None is dropped in silence.
"""

GROUP = "kueue.x-k8s.io"
