"""The sizes of a pool's recent GPU jobs, which stand in for those that are still to come."""

from collections import Counter, deque
from typing import NamedTuple

from klamm.model.room import GPU
from klamm_schemas.private.spec import Amounts

_RECENT_JOBS = 1000
_TYPICAL_SHAPES = 32


class GpuShape(NamedTuple):
    gpu: int
    cpu: int
    memory: int

    @classmethod
    def of(cls, resources_milli: Amounts) -> "GpuShape":
        amounts = dict(resources_milli)
        return cls(amounts.get(GPU, 0), amounts.get("cpu", 0), amounts.get("memory", 0))


class FreeGpus(NamedTuple):
    """All that packing needs to know of a node."""

    cpu: int
    memory: int
    idle_devices: int
    partly_free: tuple[int, ...]
    """What is free of each other device, sorted."""


class RecentShapes:
    def __init__(self) -> None:
        self._recent: deque[GpuShape] = deque(maxlen=_RECENT_JOBS)
        self._uncounted = 0
        self.typical: list[tuple[GpuShape, int]] = []
        """The commonest shapes, each with its count."""
        self.worths: dict[FreeGpus, float] = {}
        """Packing's cache, which holds for as long as `typical` does."""

    def note(self, resources_milli: Amounts) -> None:
        """Call this for each new job."""
        if not dict(resources_milli).get(GPU):
            return
        self._recent.append(GpuShape.of(resources_milli))
        self._uncounted += 1
        # Not each time, since that empties the cache.
        if self._uncounted * 4 >= len(self._recent):
            self.typical = Counter(self._recent).most_common(_TYPICAL_SHAPES)
            self._uncounted = 0
            self.worths.clear()
