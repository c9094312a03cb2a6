"""Waiting for what a cluster does in its own time."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from klamm.errors import KlammError

T = TypeVar("T")

_TIMEOUT_S = 180


def wait_until(condition: Callable[[], object], what: str) -> None:
    began_at = time.monotonic()
    while not condition():
        waited_s = time.monotonic() - began_at
        if waited_s > _TIMEOUT_S:
            raise KlammError(f"gave up waiting for {what} after {_TIMEOUT_S} s")
        # Asking often takes the processor from what is waited for.
        time.sleep(min(0.02 + waited_s / 20, 0.2))


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, so that the tests' event loop is left as it is."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
