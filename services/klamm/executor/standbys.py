"""The leases that wait on a node for the room of another attempt of their job."""

from collections import OrderedDict
from typing import NamedTuple

from klamm.executor.driver import Task
from klamm_schemas.private.leases import AttemptId, Present

_PATIENCE_MS = 2000
"""After this a standby is given back, since the attempts before it are not short after all."""


class _Standby(NamedTuple):
    task: Task
    since_ms: int


class Standbys:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], OrderedDict[AttemptId, _Standby]] = {}
        """By the job's uid and the node."""

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def add(self, task: Task, now_ms: int) -> None:
        line = self._lines.setdefault(_line_of(task.present), OrderedDict())
        line[task.present.attempt] = _Standby(task, now_ms)

    def take_next(self, ended: Present, now_ms: int) -> Task | None:
        """The one to start in the room that an attempt has left."""
        line = self._lines.get(_line_of(ended))
        if not line or _is_overdue(line, now_ms):
            return None
        return line.popitem(last=False)[1].task

    def remove(self, attempt: AttemptId) -> None:
        for line in self._lines.values():
            line.pop(attempt, None)

    def take_overdue(self, now_ms: int) -> list[AttemptId]:
        """A whole line goes with its first, since the others would have to wait longer still."""
        overdue = [
            key for key, line in self._lines.items() if not line or _is_overdue(line, now_ms)
        ]
        return [attempt for key in overdue for attempt in self._lines.pop(key)]

    def take_all(self) -> list[AttemptId]:
        lines, self._lines = self._lines, {}
        return [attempt for line in lines.values() for attempt in line]


def _line_of(present: Present) -> tuple[str, str]:
    return present.attempt.uid, present.node


def _is_overdue(line: OrderedDict[AttemptId, _Standby], now_ms: int) -> bool:
    return abs(now_ms - next(iter(line.values())).since_ms) > _PATIENCE_MS
