"""A virtual clock, and a driver whose attempts only take time on it."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from klamm.executor.driver import Observer, Task
from klamm.executor.drivers.common import causes
from klamm.model.node_faults import CUT_OFF
from klamm_schemas.private.leases import AttemptId, End, Start
from klamm_schemas.status import AttemptUsage, EndState

START_MS = 1_767_225_600_000
"""2026-01-01T00:00:00Z."""

_KILLED = 137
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
    peak_memory_bytes: int | None = None
    result: str | None = None
    is_silent: bool = False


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
        attempt = task.present.attempt
        duration_ms, end = _play(task, self._script(task))
        self.running[attempt] = task
        self.observer.started(Start(attempt, self._timeline.now_ms))
        self._watch(attempt)
        self._timeline.after(duration_ms, lambda: self._tell(end))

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
        self._tell(End(attempt, state, exit_code, message, at_ms=0))

    def _tell(self, end: End) -> None:
        if self.running.pop(end.attempt, None):
            self.observer.ended(replace(end, at_ms=self._timeline.now_ms))


def _play(task: Task, outcome: ScriptedOutcome) -> tuple[int, End]:
    """How long the attempt runs under its job's limits, and how it ends."""
    launch, duration_ms, peak = task.launch, outcome.duration_ms, outcome.peak_memory_bytes
    end = End(task.present.attempt, "failed", outcome.exit_code, "", at_ms=0)
    limit_milli = dict(launch.limits_milli).get("memory")
    if peak is not None and limit_milli is not None and peak * 1000 > limit_milli:
        peak = limit_milli // 1000
        message = causes.out_of_memory(peak, peak)
        end = replace(end, exit_code=_KILLED, message=message, cause="out_of_memory")
    elif outcome.exit_code == 0:
        end = replace(end, state="succeeded", result=outcome.result)

    stopped = End(task.present.attempt, "failed", _TERMINATED, "", at_ms=0)
    if launch.timeout_ms is not None and duration_ms > launch.timeout_ms:
        duration_ms = launch.timeout_ms
        end = replace(stopped, message=causes.timed_out(duration_ms / 1000), cause="timeout")
    if outcome.is_silent and launch.stall_timeout_ms and duration_ms > launch.stall_timeout_ms:
        duration_ms = launch.stall_timeout_ms
        end = replace(stopped, message=causes.stalled(duration_ms / 1000), cause="stall")

    if peak is not None:
        cpu_milli = dict(task.present.resources_milli).get("cpu", 0)
        usage = AttemptUsage(cpu_seconds=cpu_milli * duration_ms / 1e6, max_memory_bytes=peak)
        end = replace(end, usage=usage)
    return duration_ms, end
