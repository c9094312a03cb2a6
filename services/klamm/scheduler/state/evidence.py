"""What has failed on which nodes of a pool, and what the same work did elsewhere.

Evidence is kept by case: one program at one stage, which is either starting or running. A case
opens with its first failure, so a pool in which nothing fails keeps nothing. It is not stored.
After a restore it is gathered again.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from klamm.scheduler.state.jobs import NodeKey

_MOST_CASES = 200
_MOST_SUBJECTS = 1000
_MOST_FAILURES_OF_A_SUBJECT = 100
_CASE_KEPT_MS = 24 * 3600 * 1000
_SAME_MOMENT_MS = 5000


class Try(NamedTuple):
    """One attempt at one stage."""

    node: NodeKey
    uid: str
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing here needs
    is_first: bool
    leased_at_ms: int
    subject: Hashable
    """Tries with equal subjects do the same work, so that they should end alike."""


@dataclass(slots=True, eq=False)
class Streak:
    """The failures on one node since its last success."""

    node: NodeKey
    began_at_ms: int
    last_failed_at_ms: int = 0
    last_cause: str = ""
    queues: set[str] = field(default_factory=set)
    """Of the jobs that have failed."""
    failed_first_tries: int = 0
    refuted: int = 0
    """The failures whose subject has since succeeded on another node."""
    refuted_starts: int = 0
    """Those of them that say that the program could not be started."""
    worked_elsewhere_at_ms: int | None = None
    """The first lease, since the streak began, of a try that succeeded."""


class _Failure(NamedTuple):
    streak: Streak
    could_not_start: bool


class Case:
    def __init__(self) -> None:
        self.last_failed_at_ms = 0
        self.streaks: dict[NodeKey, Streak] = {}
        self.good_first_tries = 0
        self.failed_first_tries = 0
        """Only of streaks that a success has ended, which shows that the node was not at fault."""
        self._awaiting_success: dict[Streak, None] = {}
        self._unrefuted: dict[Hashable, dict[tuple[NodeKey, str, int], _Failure]] = {}
        """By subject, and then by node, uid and index."""

    def add_failure(self, failed: Try, cause: str, now_ms: int, *, could_not_start: bool) -> bool:
        """Returns whether it is the first of its index on its node, as far as is remembered."""
        streak = self.streaks.get(failed.node)
        if streak is None:
            streak = self.streaks[failed.node] = Streak(failed.node, failed.leased_at_ms)
            self._awaiting_success[streak] = None
        self.last_failed_at_ms = streak.last_failed_at_ms = now_ms
        streak.last_cause = cause
        streak.failed_first_tries += failed.is_first

        failures = self._unrefuted.setdefault(failed.subject, {})
        key = (failed.node, failed.uid, failed.index)
        is_new = key not in failures
        failures[key] = _Failure(streak, could_not_start)
        _drop_oldest(failures, _MOST_FAILURES_OF_A_SUBJECT)
        _drop_oldest(self._unrefuted, _MOST_SUBJECTS)
        return is_new

    def add_success(self, good: Try) -> list[Streak]:
        """Returns the streaks against which there is more evidence now."""
        self.good_first_tries += good.is_first
        if own := self.end_streak(good.node):
            self.failed_first_tries += own.failed_first_tries

        changed: dict[Streak, None] = {}
        for streak in list(self._awaiting_success):
            if good.leased_at_ms >= streak.began_at_ms - _SAME_MOMENT_MS:
                streak.worked_elsewhere_at_ms = good.leased_at_ms
                del self._awaiting_success[streak]
        for streak, could_not_start in self._unrefuted.pop(good.subject, {}).values():
            if self.streaks.get(streak.node) is streak:
                streak.refuted += 1
                streak.refuted_starts += could_not_start
                changed[streak] = None
        return list(changed)

    def end_streak(self, node: NodeKey) -> Streak | None:
        streak = self.streaks.pop(node, None)
        if streak:
            self._awaiting_success.pop(streak, None)
        return streak


class Evidence:
    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        """By name. The one whose last failure is oldest comes first."""

    def case_of_failure(self, name: str, now_ms: int) -> Case:
        case = self.cases.pop(name, None)
        if case is None or now_ms - case.last_failed_at_ms > _CASE_KEPT_MS:
            case = Case()
        self.cases[name] = case
        _drop_oldest(self.cases, _MOST_CASES)
        return case

    def clear(self, node: NodeKey) -> None:
        for case in self.cases.values():
            case.end_streak(node)


def _drop_oldest(mapping: dict[Any, Any], most: int) -> None:
    if len(mapping) > most:
        del mapping[next(iter(mapping))]
