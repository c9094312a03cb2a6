"""A virtual clock, and a driver whose attempts only take time on it."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from klamm.executor.driver import Observer, Task
from klamm_schemas.private.leases import AttemptId, End, Start
from klamm_schemas.status import EndState

START_MS = 1_767_225_600_000
"""2026-01-01T00:00:00Z."""

_TERMINATED = 143


class Timeline:
    def __init__(self) -> None:
        self.now_ms = START_MS
        self._agenda: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()

    @property
    def next_ms(self) -> int | None:
        return self._agenda[0][0] if self._agenda else None

    def after(self, delay_ms: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self.now_ms + delay_ms, next(self._order), action))

    def advance(self, to_ms: int) -> None:
        self.now_ms = max(self.now_ms, to_ms)
        while self._agenda and self._agenda[0][0] <= self.now_ms:
            heapq.heappop(self._agenda)[-1]()


class Performance(NamedTuple):
    duration_ms: int
    exit_code: int


class ScriptedDriver:
    observer: Observer

    def __init__(self, timeline: Timeline, script: Callable[[Task], Performance]) -> None:
        self._timeline = timeline
        self._script = script
        self.running: dict[AttemptId, Task] = {}

    def launch(self, task: Task) -> None:
        attempt, timeout_ms = task.present.attempt, task.launch.timeout_ms
        duration_ms, exit_code = self._script(task)
        self.running[attempt] = task
        self.observer.started(Start(attempt, self._timeline.now_ms))
        message = ""
        if timeout_ms is not None and duration_ms > timeout_ms:
            duration_ms, exit_code = timeout_ms, _TERMINATED
            message = f"it timed out after {timeout_ms / 1000:g}s"
        state: EndState = "failed" if exit_code else "succeeded"
        self._timeline.after(duration_ms, lambda: self.end(attempt, state, exit_code, message))

    def stop(self, attempt: AttemptId) -> None:
        self._timeline.after(0, lambda: self.end(attempt, "stopped", _TERMINATED, ""))

    def forget(self, attempts: list[AttemptId]) -> None:
        pass

    def end(self, attempt: AttemptId, state: EndState, exit_code: int | None, message: str) -> None:
        if self.running.pop(attempt, None):
            self.observer.ended(End(attempt, state, exit_code, message, self._timeline.now_ms))
