"""Runs several tasks as one, and ends them."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any


async def end_tasks(tasks: Collection["asyncio.Task[None]"], timeout_s: float = 3) -> None:
    """Cancels them until they end: a client library can swallow a cancellation, or replace it
    with an error after which the task tries again."""
    while left := [task for task in tasks if not task.done()]:
        for task in left:
            task.cancel()
        await asyncio.wait(left, timeout=timeout_s)
    await asyncio.gather(*tasks, return_exceptions=True)


async def run_together(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Runs them until one fails, and raises that error itself instead of a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
