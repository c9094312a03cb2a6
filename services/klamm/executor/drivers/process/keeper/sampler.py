"""Takes readings of the attempts that run, and sends them to the executor as samples."""

import math
from collections.abc import Callable, Mapping

from klamm.executor.drivers.common.usage import FIRST_SAMPLE_AFTER_S, reading_interval_s
from klamm.executor.drivers.process.keeper.attempt import Attempt
from klamm.executor.drivers.process.keeper.processes import ProcessTree

_TICK_S = 0.25
"""Readings fall on multiples of this, so that the keeper wakes once for all of them."""


class Sampler:
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        self._due_at: dict[Attempt, float] = {}
        self.next_at = math.inf

    def add(self, attempt: Attempt) -> None:
        # While it is cheap, the peak of a short attempt is looked for too.
        are_few = reading_interval_s(len(self._due_at)) == reading_interval_s(1)
        due_at = attempt.launched_at + (_TICK_S if are_few else FIRST_SAMPLE_AFTER_S)
        self._due_at[attempt] = due_at = _next_multiple(due_at, _TICK_S)
        self.next_at = min(self.next_at, due_at)

    def remove(self, attempt: Attempt) -> None:
        del self._due_at[attempt]
        if not self._due_at:
            self.next_at = math.inf

    def read_due(self, orphan_pids: Mapping[str, list[int]], now: float) -> None:
        tree, interval_s = ProcessTree(), reading_interval_s(len(self._due_at))
        for attempt in [attempt for attempt, due_at in self._due_at.items() if due_at <= now]:
            roots = orphan_pids.get(attempt.name, [])
            if attempt.status is None:
                roots = [*roots, attempt.pid]
            attempt.meter.read(tree.below(roots), now)
            attempt.read_progress(now)
            if now < attempt.launched_at + FIRST_SAMPLE_AFTER_S:
                self._due_at[attempt] = _next_multiple(now, _TICK_S)
                continue
            self._due_at[attempt] = _next_multiple(now + interval_s - _TICK_S, _TICK_S)
            readings = attempt.meter.readings
            usage = [readings.cpu_seconds, readings.max_memory_bytes]
            present = [readings.cores, readings.memory_bytes]
            self._send("sample", attempt.name, usage, *present, attempt.outbox.progress)
        self.next_at = min(self._due_at.values(), default=math.inf)


def _next_multiple(time: float, step: float) -> float:
    return (time // step + 1) * step
