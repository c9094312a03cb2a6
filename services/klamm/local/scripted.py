"""A virtual clock, and a driver whose attempts only take time on it."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from klamm.executor.driver import Observer, Task
from klamm.model.node_faults import CUT_OFF
from klamm_schemas.private.leases import AttemptId, End, Start
from klamm_schemas.status import EndState

START_MS = 1_767_225_600_000
"""2026-01-01T00:00:00Z."""

_TERMINATED = 143


class Timeline:
    def __init__(self) -> None:
        self.now_ms = START_MS
        self._timers: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()

    @property
    def next_ms(self) -> int | None:
        return self._timers[0][0] if self._timers else None

    def after(self, delay_ms: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self.now_ms + delay_ms, next(self._order), action))

    def advance(self, to_ms: int) -> None:
        self.now_ms = max(self.now_ms, to_ms)
        while self._timers and self._timers[0][0] <= self.now_ms:
            heapq.heappop(self._timers)[-1]()


class ScriptedOutcome(NamedTuple):
    duration_ms: int
    exit_code: int


class ScriptedDriver:
    observer: Observer

    def __init__(self, timeline: Timeline, script: Callable[[Task], ScriptedOutcome]) -> None:
        self._timeline = timeline
        self._script = script
        self.running: dict[AttemptId, Task] = {}
        self._renewed_at_ms: int | None = None

    def renew(self, at_ms: int | None) -> None:
        """Sets the time from which `stop_after_disconnect` counts. None means it is connected."""
        self._renewed_at_ms = at_ms
        for attempt in list(self.running):
            self._watch(attempt)

    def launch(self, task: Task) -> None:
        attempt, timeout_ms = task.present.attempt, task.launch.timeout_ms
        duration_ms, exit_code = self._script(task)
        self.running[attempt] = task
        self.observer.started(Start(attempt, self._timeline.now_ms))
        self._watch(attempt)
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

    def _watch(self, attempt: AttemptId) -> None:
        task = self.running.get(attempt)
        limit_ms = task.launch.stop_after_disconnect_ms if task else None
        if limit_ms is None or (renewed_at_ms := self._renewed_at_ms) is None:
            return

        def check() -> None:
            if self._renewed_at_ms == renewed_at_ms:
                self.end(attempt, "lost", _TERMINATED, CUT_OFF)

        if (left_ms := renewed_at_ms + limit_ms - self._timeline.now_ms) > 0:
            self._timeline.after(left_ms, check)
        else:
            check()

    def end(self, attempt: AttemptId, state: EndState, exit_code: int | None, message: str) -> None:
        if self.running.pop(attempt, None):
            self.observer.ended(End(attempt, state, exit_code, message, self._timeline.now_ms))
