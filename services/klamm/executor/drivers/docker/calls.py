"""Blocking calls to the engine, from a coroutine."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from klamm.executor.drivers.docker.engine import OutageError

T = TypeVar("T")

_RETRY_S = 1


def in_thread(call: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    """Runs a call in a new daemon thread.

    A pool would not do: some calls last as long as a container, and must not delay an exit.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)


async def retry_on_outage(call: Callable[..., T], *arguments: Any) -> T:
    """Repeats a call until the engine answers. The call must be safe to repeat."""
    while True:
        try:
            return await in_thread(call, *arguments)
        except OutageError:
            await asyncio.sleep(_RETRY_S)
