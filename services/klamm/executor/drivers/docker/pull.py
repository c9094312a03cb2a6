"""Pulls an image, and waits out a registry that is busy for a moment."""

import asyncio
import threading
from collections.abc import Callable

from klamm.executor.drivers.common.pulls import is_registry_busy
from klamm.executor.drivers.docker.calls import in_thread
from klamm.executor.drivers.docker.engine import Engine, RefusedError

_WAITS_S = (1, 2, 4, 8)


async def pull(engine: Engine, image: str, timeout_s: float, tell: Callable[[str], None]) -> None:
    """Raises `TimeoutError`, and the engine's errors."""
    is_given_up = threading.Event()
    tell(f"{image} is being pulled")
    try:
        async with asyncio.timeout(timeout_s):
            for wait_s in (*_WAITS_S, None):
                try:
                    return await in_thread(engine.pull, image, is_given_up)
                except RefusedError as error:
                    if wait_s is None or not is_registry_busy(str(error)):
                        raise
                    tell(f"the registry of {image} is busy: {error}")
                    await asyncio.sleep(wait_s)
    finally:
        is_given_up.set()
