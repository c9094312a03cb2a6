"""Runs attempts as pods, on the nodes of one Kubernetes cluster.

Klamm has chosen the node, so a pod is pinned to it. The API server holds all that the next
executor needs, and this one keeps nothing on disk.
"""
