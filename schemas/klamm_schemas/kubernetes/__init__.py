"""Kubernetes `batch/v1` Job manifests, which are accepted wherever a job is.

Each field is honoured, or passed on to the pod, or ignored because it changes nothing that the job
does, or refused by name. None is dropped in silence.
"""

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

CONTAINER = ("spec", "template", "spec", "containers", 0)
"""Where in a manifest its first container is, which is the job's own."""
