"""Job manifests, and what the deduper makes of them."""

import json

from klamm.deduper.intake import read_record


def manifest(container=None, pod=None, metadata=None, **spec):
    container = {"name": "main", "image": "busybox", "command": ["true"], **(container or {})}
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **(pod or {})}}
    head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata or {"name": "a"}}
    return head | {"spec": {"template": template, **spec}}


def on_kafka(job):
    return read_record(json.dumps({"type": "submit", "job": job}).encode())
