"""Finds the nodes that are quarantined or on trial, whose records their executors hold."""

from collections.abc import Iterator
from typing import NamedTuple

from klamm.scheduler.state.executors import Executor
from klamm_schemas.private.records import Quarantine


class Entry(NamedTuple):
    executor: Executor
    node: str
    quarantine: Quarantine


class Quarantines:
    def __init__(self) -> None:
        self._executors: dict[Executor, None] = {}
        self.next_trial_ms: int | None = None
        self.next_change_ms: int | None = None
        """When the first quarantine or trial is over."""

    def __iter__(self) -> Iterator[Entry]:
        for executor in self._executors:
            for node, quarantine in executor.record.quarantines.items():
                yield Entry(executor, node, quarantine)

    def note(self, executor: Executor) -> None:
        """Its quarantines may have changed."""
        if executor.record.quarantines:
            self._executors[executor] = None
        elif executor in self._executors:
            del self._executors[executor]
        else:
            return
        quarantines = [entry.quarantine for entry in self]
        self.next_change_ms = min((each.until_ms for each in quarantines), default=None)
        closed = (each.until_ms for each in quarantines if not each.is_on_trial)
        self.next_trial_ms = min(closed, default=None)

    def in_force(self, pool: str) -> list[Entry]:
        return [
            entry
            for entry in self
            if entry.executor.record.pool == pool
            and not (entry.quarantine.is_on_trial or entry.executor.is_lost)
        ]
