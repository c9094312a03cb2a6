"""When a waiting job is expected to start. It plays forward what runs and what waits.

The play is a sketch of the real policy, for quota and for nodes alike. The first in line is served
first. The others go shortest first, as far as they do not delay it. Nobody arrives, fails or is
preempted. The work is bounded, and what lies beyond the bound is extrapolated.
"""

import math
from bisect import insort
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Generic, Protocol, TypeVar

from klamm.model.what_if import WhatIf

J = TypeVar("J")
J_contra = TypeVar("J_contra", contravariant=True)
H = TypeVar("H")

MOST_WAITERS = 100
MOST_ENDS = 10_000
_MOST_STEPS = 40_000


class Capacity(Protocol[J_contra, H]):
    """A scratch copy of quota or of nodes. `H` is what some attempts hold of it."""

    steps: int
    """The work that has been done on it."""

    def room(self, job: J_contra) -> int:
        """How many of the job's attempts fit."""

    def take(self, job: J_contra, attempts: int) -> H: ...

    def add(self, holding: H, sign: int) -> None:
        """A sign of -1 gives it back."""


@dataclass(frozen=True, slots=True, eq=False)
class Waiter(Generic[J]):
    job: J
    priority: int
    least: int
    """The fewest attempts that it starts with."""
    most: int
    """The most that it runs at once."""
    attempts: int
    """All that it has yet to start."""
    expected_ms: int | None
    strict_queue: str | None = None
    """Set if it may not pass the earlier jobs of its queue."""


@dataclass(frozen=True, slots=True)
class End(Generic[H]):
    """Of attempts that run now."""

    at_ms: int
    holding: H
    is_known: bool
    """Whether history or a timeout says so, and not only the attempts' age."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook(Generic[J, H]):
    capacity: Callable[[], Capacity[J, H]]
    ends: Sequence[End[H]]
    waiters: Sequence[Waiter[J]]
    """In the order in which they are served, with the target among them."""
    target: Waiter[J]
    unlisted: int
    """How many more jobs are ahead of the target."""
    running: int
    """How many attempts run on what the target waits for."""


def start_ms(outlook: Outlook[J, H], now_ms: int) -> int | None:
    """None if the start rests only on attempts of which nothing says how long they run."""
    known = [end for end in outlook.ends if end.is_known]
    unknown = [end for end in outlook.ends if not end.is_known]
    if not known:
        return None
    if (sure_ms := _Play(outlook, known, math.inf).start_ms()) is not None:
        return sure_ms
    durations_ms = [each.expected_ms for each in outlook.waiters if each.expected_ms is not None]
    guess_ms = fmean(durations_ms + [end.at_ms - now_ms for end in known])
    if _Play(outlook, unknown, guess_ms).start_ms() is not None:
        return None
    return _Play(outlook, outlook.ends, guess_ms).start_ms()


@dataclass(frozen=True, slots=True)
class _Run(Generic[J, H]):
    end_ms: float
    holding: H
    waiter: Waiter[J] | None = None
    attempts: int = 0


class _Play(Generic[J, H]):
    def __init__(self, outlook: Outlook[J, H], ends: Sequence[End[H]], guess_ms: float) -> None:
        """What is not among the ends runs for good. `guess_ms` stands in for unknown run times."""
        self._outlook = outlook
        self._guess_ms = guess_ms
        self._capacity = outlook.capacity()
        self._runs: list[_Run[J, H]] = [_Run(end.at_ms, end.holding) for end in ends]
        """The last to end comes first."""
        self._runs.sort(key=_latest_first)
        self._left = {waiter: waiter.attempts for waiter in outlook.waiters}
        self._ahead = outlook.waiters[: outlook.waiters.index(outlook.target)]
        self._running: Counter[Waiter[J]] = Counter()
        self._most_at_once = 0
        """Of the waiters' attempts."""
        self._has_turned_over = False
        """Whether any of those has ended, so that the play shows how many of them fit."""
        self._now_ms = 0.0
        self._has_started = False

        self._head: Waiter[J] | None = None
        self._head_start_ms = math.inf
        self._would_delay_head: set[Waiter[J]] = set()

    def start_ms(self) -> int | None:
        # The real policy has started all that it would now, so the play begins at the next end.
        while self._runs and self._runs[-1].end_ms < math.inf:
            self._end_next()
            self._serve()
            if self._has_started:
                has_passed_others = any(waiter in self._left for waiter in self._ahead)
                now_ms = self._now_ms
                return round(now_ms) if has_passed_others else self._extrapolated_ms(now_ms)
            if self._is_exhausted:
                reached_ms = self._head_start_ms if self._head_start_ms < math.inf else 0
                return self._extrapolated_ms(max(self._now_ms, reached_ms))
        return None

    @property
    def _is_exhausted(self) -> bool:
        return self._capacity.steps > _MOST_STEPS

    def _end_next(self) -> None:
        self._now_ms = self._runs[-1].end_ms
        while self._runs and self._runs[-1].end_ms <= self._now_ms:
            run = self._runs.pop()
            self._capacity.add(run.holding, -1)
            if run.waiter:
                self._running[run.waiter] -= run.attempts
                self._has_turned_over = True

    def _serve(self) -> None:
        self._capacity.steps += len(self._left)
        line = [waiter for waiter in self._left if self._running[waiter] < waiter.most]
        while line and not self._has_started and (attempts := self._grant(line[0])):
            waiter = line.pop(0)
            self._start(waiter, attempts, self._capacity.take(waiter.job, attempts))
        if not line or self._has_started:
            return
        head, *others = line
        if head is not self._head:
            self._head, self._would_delay_head = head, set()
            self._head_start_ms = self._first_fit_ms(head, math.inf)
        first_of_queue = {waiter.strict_queue: waiter for waiter in reversed(line)}
        for waiter in sorted(others, key=lambda each: (-each.priority, self._duration_ms(each))):
            if waiter.strict_queue is None or first_of_queue[waiter.strict_queue] is waiter:
                self._backfill(waiter, head)

    def _backfill(self, waiter: Waiter[J], head: Waiter[J]) -> None:
        if waiter in self._would_delay_head or not (attempts := self._grant(waiter)):
            return
        holding, due_ms = self._capacity.take(waiter.job, attempts), self._head_start_ms
        is_in_time = self._now_ms + self._duration_ms(waiter) <= due_ms
        if is_in_time or self._first_fit_ms(head, due_ms) <= due_ms:
            self._start(waiter, attempts, holding)
        else:
            self._capacity.add(holding, -1)
            self._would_delay_head.add(waiter)

    def _grant(self, waiter: Waiter[J]) -> int:
        if self._is_exhausted:
            return 0
        wanted = min(self._left[waiter], waiter.most - self._running[waiter])
        attempts = min(wanted, self._capacity.room(waiter.job))
        return attempts if attempts >= min(waiter.least, wanted) else 0

    def _start(self, waiter: Waiter[J], attempts: int, holding: H) -> None:
        run = _Run(self._now_ms + self._duration_ms(waiter), holding, waiter, attempts)
        insort(self._runs, run, key=_latest_first)
        self._running[waiter] += attempts
        self._most_at_once = max(self._most_at_once, self._running.total())
        self._left[waiter] -= attempts
        if not self._left[waiter]:
            del self._left[waiter]
        self._has_started |= waiter is self._outlook.target

    def _first_fit_ms(self, waiter: Waiter[J], until_ms: float) -> float:
        with WhatIf() as what_if:
            for run in reversed(self._runs):
                if run.end_ms > until_ms or self._is_exhausted:
                    break
                what_if.add(self._capacity.add, run.holding, -1)
                if self._capacity.room(waiter.job) >= waiter.least:
                    return run.end_ms
        return math.inf

    def _duration_ms(self, waiter: Waiter[J]) -> float:
        return self._guess_ms if waiter.expected_ms is None else waiter.expected_ms

    def _extrapolated_ms(self, from_ms: float) -> int | None:
        """The work that is still ahead is spread over as many attempts as run at once."""
        ahead, outlook = self._ahead, self._outlook
        work_ms = sum(self._left[w] * self._duration_ms(w) for w in ahead if w in self._left)
        if outlook.unlisted and ahead:
            work_ms += outlook.unlisted * fmean(w.attempts * self._duration_ms(w) for w in ahead)
        at_once = self._most_at_once if self._has_turned_over else outlook.running
        at_ms = from_ms + work_ms / max(1, at_once)
        return round(at_ms) if at_ms < math.inf else None


def _latest_first(run: _Run[J, H]) -> float:
    return -run.end_ms
