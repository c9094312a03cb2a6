"""Kueue's ClusterQueue, LocalQueue, Cohort and ResourceFlavor manifests, v1beta1 and v1beta2.

Each field is honoured, or refused by name. None is dropped in silence.
"""

GROUP = "kueue.x-k8s.io"
