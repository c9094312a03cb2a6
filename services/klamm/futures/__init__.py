"""Calls Python functions on a cluster, through the interface of `concurrent.futures`."""

from klamm.futures.executor import Executor
from klamm.futures.outcomes import CallError, RemoteError

__all__ = ["CallError", "Executor", "RemoteError"]
