"""How many of each queue's jobs run, and how many wait for quota or for nodes."""

from collections import Counter
from collections.abc import Iterable, Mapping

_WAITS_FOR_NEITHER = frozenset(
    {"WaitingForDependency", "WaitingForTime", "BackingOff", "NoParallelism", "Stopping"}
)
"""The reasons of queued jobs that would not start however much room there was."""


def counter_of(queue: str, state: str, reason: str) -> str:
    """The name of the counter that a job adds to, or an empty one."""
    if state == "running":
        return f"running/{queue}"
    if state == "queued" and reason not in _WAITS_FOR_NEITHER:
        return f"pending/{queue}"
    return ""


class JobCounts:
    def __init__(self, partitions: Iterable[Mapping[bytes, bytes]]) -> None:
        self._counts: Counter[str] = Counter()
        for counters in partitions:
            self._counts.update({name.decode(): int(count) for name, count in counters.items()})

    def running(self, queue: str) -> int:
        return self._counts[f"running/{queue}"]

    def pending(self, queue: str) -> int:
        return self._counts[f"pending/{queue}"]
