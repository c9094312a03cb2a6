"""Works on many partitions at once, without opening a connection for each at the same time."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from klamm.service.tasks import run_together

T = TypeVar("T")

_AT_ONCE = 16


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[None]]) -> None:
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await action(item)

    await run_together(*(work() for _ in range(_AT_ONCE)))
