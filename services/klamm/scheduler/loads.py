"""Tells the view what each node holds, be it open or cordoned."""

from collections import Counter
from dataclasses import dataclass, field

from klamm.runtime.core import Batch
from klamm.runtime.throttle import Throttle
from klamm_schemas.private.records import LOAD_KEY, NodeLoad, Placement
from klamm_schemas.topics import CATALOG


@dataclass(slots=True)
class _Load:
    attempts: int = 0
    used_milli: Counter[str] = field(default_factory=Counter)
    is_published: bool = False


class Loads:
    def __init__(self) -> None:
        self._loads: dict[str, _Load] = {}
        self._throttle: Throttle[str] = Throttle()

    @property
    def due_ms(self) -> int | None:
        return self._throttle.due_ms

    def restored(self) -> None:
        for load in self._loads.values():
            load.is_published = True

    def add(self, address: str, placement: Placement) -> None:
        self._count(f"{LOAD_KEY}{address}/{placement.node}", placement, 1)

    def remove(self, address: str, placement: Placement, batch: Batch) -> None:
        key = f"{LOAD_KEY}{address}/{placement.node}"
        if not self._count(key, placement, -1) and self._loads.pop(key).is_published:
            # At once, since nothing would remember it after a crash.
            batch.publish(CATALOG, key, None)

    def publish(self, batch: Batch, now_ms: int) -> None:
        for key in self._throttle.take(now_ms):
            if load := self._loads.get(key):
                load.is_published = True
                used_milli = tuple(sorted((+load.used_milli).items()))
                batch.publish(CATALOG, key, NodeLoad(attempts=load.attempts, used_milli=used_milli))

    def _count(self, key: str, placement: Placement, sign: int) -> int:
        load = self._loads.get(key) or self._loads.setdefault(key, _Load())
        load.attempts += sign
        for name, amount in placement.resources_milli:
            load.used_milli[name] += sign * amount
        self._throttle.add(key)
        return load.attempts
