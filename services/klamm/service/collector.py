"""Tunes Python's garbage collector for a process that holds millions of objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

_SWEEP_AFTER_S = 5
_USUAL_THRESHOLDS = gc.get_threshold()

_restores = 0
_sweep: "asyncio.TimerHandle | None" = None


def tune() -> None:
    # Imports and steps make many objects and little garbage; collecting every 700 is wasted work.
    gc.set_threshold(50_000, 10, 10)


def untune() -> None:
    gc.set_threshold(*_USUAL_THRESHOLDS)


@contextmanager
def restoring() -> Iterator[None]:
    """What is made within the block is here to stay, so no collection looks at it."""
    global _restores
    _restores += 1
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        _restores -= 1
        if not _restores:
            gc.enable()


def sweep_soon() -> None:
    """Call when a restored partition is dropped, whose cycles would else never be collected."""
    import asyncio  # Every command loads this module, and few need an event loop.

    global _sweep
    if _sweep:
        _sweep.cancel()
    _sweep = asyncio.get_running_loop().call_later(_SWEEP_AFTER_S, _sweep_now)


def _sweep_now() -> None:
    gc.unfreeze()
    gc.collect()
    gc.freeze()
