"""The drains that are planned in one pool, and the nodes that an attempt is too late for.

An attempt is sure to be over after its timeout and its grace. One that has no timeout never is.
"""

import math
from bisect import bisect_left

from klamm.model.numbers import earliest
from klamm.scheduler.state.jobs import NO_NODES
from klamm_schemas.private.records import ExecutorRecord


class PlannedDrains:
    def __init__(self) -> None:
        self._by_executor: dict[str, dict[str, int]] = {}
        self._in_order: list[tuple[int, str]] = []
        """The time and the node's name of each."""
        self._is_outdated = False
        self._first: dict[int, frozenset[str]] = {}
        """The names of so many of them. Equal answers are one object, which is quick to compare."""
        self._now_ms = 0
        self.next_change_ms: int | None = None
        """When an answer that was given stops being true."""

    def note(self, executor: ExecutorRecord) -> None:
        if executor.drains_at_ms != self._by_executor.get(executor.name, {}):
            self._by_executor[executor.name] = dict(executor.drains_at_ms)
            self._is_outdated = True

    def advance(self, now_ms: int) -> bool:
        """Returns whether the answers that were given must be asked for again."""
        self._now_ms = now_ms
        if self._is_outdated:
            self._is_outdated = False
            planned = (each.items() for each in self._by_executor.values())
            self._in_order = sorted((at_ms, name) for pairs in planned for name, at_ms in pairs)
            self._first.clear()
        elif self.next_change_ms is None or now_ms < self.next_change_ms:
            return False
        self.next_change_ms = None
        return True

    def too_late_for(self, runtime_ms: int | None) -> frozenset[str]:
        """The names of the nodes that are drained before such an attempt is sure to be over."""
        if not self._in_order:
            return NO_NODES
        over_at_ms = math.inf if runtime_ms is None else self._now_ms + runtime_ms
        count = bisect_left(self._in_order, over_at_ms, key=lambda drain: drain[0])
        if runtime_ms is not None and count < len(self._in_order):
            at_ms, _ = self._in_order[count]
            self.next_change_ms = earliest(self.next_change_ms, at_ms - runtime_ms + 1)
        if count not in self._first:
            self._first[count] = frozenset(name for _, name in self._in_order[:count]) or NO_NODES
        return self._first[count]
