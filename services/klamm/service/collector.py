"""Every setting of Python's garbage collector is chosen here.

The defaults suit neither a command that must start fast nor a core that holds millions of objects.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

_SWEEP_AFTER_S = 5
_PYTHONS_THRESHOLDS = gc.get_threshold()

_restores = 0
_sweep: "asyncio.TimerHandle | None" = None


def tune(service: str | None = None) -> None:
    """Sets the thresholds for a service, or, with no name, for a command and its imports."""
    if service == "gateway":
        # It holds little and seeks often, and aiokafka leaves each half-read fetch in a cycle.
        gc.set_threshold(*_PYTHONS_THRESHOLDS)
    else:
        # Imports and steps make many objects and little garbage, so frequent collection is waste.
        gc.set_threshold(50_000, 10, 10)


def skip_collection_at_exit() -> None:
    """Python would otherwise walk every module's objects once more as it exits."""
    atexit.register(gc.freeze)


@contextmanager
def restoring() -> Iterator[None]:
    """Objects that are created within the block are long-lived, so no collection looks at them."""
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
