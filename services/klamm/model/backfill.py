"""When room is kept for a job that waits, and who may use it meanwhile.

Admission follows these rules for quota, and the scheduler for nodes. A reservation idles what comes
free until its job can start. So it counts only once the job has waited several times as long as its
room would be idle. The wait grows and the cost does not, so in the end every job gets one.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from klamm_schemas.private.spec import Needs

PATIENCE = 5
"""How many times its cost a job must have waited, to hold back others of its priority."""
PATIENCE_WITH_LOWER_PRIORITY = 2
DISTRUST = 4 * PATIENCE
"""Beyond this merit, predictions are stretched in proportion, so wrong ones cannot starve a job.

They are never just set aside. In a long backlog every job has such a merit, and to empty the
cluster for each in turn would make the backlog longer still.
"""

REPLAN_MS = 1000
MOST_CANDIDATES = 8
"""For how many waiting jobs a reservation is worked out at a time."""
UNKNOWN_RUN_TIME_MS = 600_000
"""Stands in where a job without a prediction must be compared with others."""

_CREDIT_MS = 600_000
"""Counts as waited if all that is in the way has a timeout, since the cost then has a bound."""
_OVERDUE_MS = 3 * 86_400_000
"""A wait that has outlasted a weekend is not to be risked on a prediction."""
_LEAST_STRETCHED_MS = 1000
_SHORTNESS_WEIGHT = 100


class Length(NamedTuple):
    """What is known of how long a job's attempts run. Jobs that were predicted alike are equal."""

    queue: str
    needs: Needs
    expected_ms: int | None
    runtime_ms: int | None


class Forecast(NamedTuple):
    start_ms: float
    """When the reserved job is expected to have its room."""
    merit: float
    """The time that it has waited, over the time for which its room would be idle."""
    ages_ms: Mapping[Length, int]
    """Of the oldest attempt of each length that is in its way."""
    is_for_loan: bool = False
    """A lender gives up what it has, so a timeout counts for it before any prediction."""
    is_overdue: bool = False
    """So it does for a job that has waited for days."""

    @classmethod
    def of(
        cls,
        start_ms: float,
        waited_ms: float,
        idle_ms: float,
        in_the_way: Iterable[tuple[Length, int]],
    ) -> "Forecast":
        """Each attempt that is in the way comes with its age."""
        ages_ms: dict[Length, int] = {}
        for length, age_ms in in_the_way:
            ages_ms[length] = max(age_ms, ages_ms.get(length, 0))
        if ages_ms and all(length.runtime_ms is not None for length in ages_ms):
            waited_ms += _CREDIT_MS
        merit = max(0, waited_ms) / max(1, idle_ms)
        return cls(start_ms, merit, ages_ms, is_overdue=waited_ms >= _OVERDUE_MS)

    def holds_back(self, priority: int, other_priority: int) -> bool:
        """Whether a job of this priority keeps its room from one of the other."""
        if other_priority > priority:
            return False
        if other_priority < priority:
            return self.merit >= PATIENCE_WITH_LOWER_PRIORITY
        return self.merit >= PATIENCE

    def lets_pass(self, length: Length, now_ms: int, rounds: int = 1) -> bool:
        """Whether so many attempts in a row, from now, are over before the room is needed."""
        takes_ms = self._takes_ms(length)
        return takes_ms is not None and now_ms + rounds * takes_ms <= self.start_ms

    def _takes_ms(self, length: Length) -> float | None:
        expected_ms, runtime_ms = length.expected_ms, length.runtime_ms
        if runtime_ms is not None and (self.is_for_loan or self.is_overdue):
            return runtime_ms
        # A prediction that a like attempt has outlived is plainly wrong.
        if expected_ms is None or self.ages_ms.get(length, 0) > expected_ms:
            return runtime_ms
        if self.merit <= DISTRUST:
            return expected_ms
        stretched_ms = max(expected_ms, _LEAST_STRETCHED_MS) * self.merit / DISTRUST
        return stretched_ms if runtime_ms is None else min(stretched_ms, runtime_ms)


@lru_cache(maxsize=1024)
def run_time_class(expected_ms: int | None) -> int | None:
    """Jobs of one class stand in one line. A class spans half a doubling, from a second up."""
    if expected_ms is None:
        return None
    return int(2 * math.log2(max(1, expected_ms / 1000)))


def backfill_order(arrival: int, expected_ms: int | None) -> int:
    """Sorts the jobs that pass one which must wait: the shortest first.

    Age counts a little too, so that a stream of short jobs cannot pass a long one for ever.
    """
    expected_ms = UNKNOWN_RUN_TIME_MS if expected_ms is None else expected_ms
    return arrival_ms(arrival) + _SHORTNESS_WEIGHT * expected_ms


def arrival_ms(arrival: int) -> int:
    return arrival // 1000
