"""What each node holds, be it open or cordoned, by its key in `catalog`."""

from collections import defaultdict
from dataclasses import dataclass, field

from klamm.runtime.throttle import Throttle
from klamm_schemas.private.records import LOAD_KEY, PlacementRecord


@dataclass(slots=True)
class Load:
    attempts: int = 0
    used_milli: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    is_published: bool = False


class Loads:
    def __init__(self) -> None:
        self.by_key: dict[str, Load] = {}
        self.changed: Throttle[str] = Throttle()
        self.emptied: list[str] = []
        """The nodes whose load the view has, and that now hold nothing."""

    def restored(self) -> None:
        for load in self.by_key.values():
            load.is_published = True

    def add(self, address: str, placement: PlacementRecord) -> None:
        self._count(address, placement, 1)

    def remove(self, address: str, placement: PlacementRecord) -> None:
        self._count(address, placement, -1)

    def _count(self, address: str, placement: PlacementRecord, sign: int) -> None:
        key = f"{LOAD_KEY}{address}/{placement.node}"
        if key not in self.by_key:
            self.by_key[key] = Load()
        load = self.by_key[key]
        load.attempts += sign
        for name, amount in placement.resources_milli:
            load.used_milli[name] += sign * amount
        self.changed.add(key)
        if not load.attempts:
            del self.by_key[key]
            if load.is_published:
                self.emptied.append(key)
