"""Counts what a queue with a budget or a half-life has held in one pool.

As with the meters, an attempt counts from its lease until it has ended on its node.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from klamm.model.budgets import period_around
from klamm.model.numbers import periods_between
from klamm.model.quota import PODS
from klamm_schemas.budget import Budget
from klamm_schemas.durations import to_ms
from klamm_schemas.private.past_use import PastUseRecord, Spending
from klamm_schemas.private.spec import Amounts
from klamm_schemas.queue import Queue

_DAY_MS = 86_400_000
_LONGEST_PERIOD_MS = 31 * _DAY_MS
_WHOLE = 2**20
_PRESENT_PARTS_OF_A_HALF_LIFE = 200
"""A short history says little, so the present is taken to have lasted this part of a half-life."""


class Past(NamedTuple):
    """What a queue's past use adds to its share, until that is worked out again.

    Half of the share is its present use. The other half is its mean use so far, in which each
    moment counts as much as is left of it. So a queue whose use is steady has the same share with
    a half-life as without. And since the mean only ever nears the present, time alone cannot make
    two queues preempt each other by turns.
    """

    milli: Mapping[str, int]
    present_part: int
    """How much of its present use counts, of `_WHOLE`."""

    @classmethod
    def of(cls, faded: Mapping[str, float], span_ms: int, half_life_ms: int) -> "Past":
        """`span_ms` is for how long the pool has counted past use."""
        present_ms = half_life_ms / _PRESENT_PARTS_OF_A_HALF_LIFE
        whole_ms = _faded_ms(span_ms, half_life_ms) + present_ms
        milli = {name: round(amount / whole_ms / 2) for name, amount in faded.items()}
        return cls(milli, round(_WHOLE * (1 + present_ms / whole_ms) / 2))

    def with_present(self, name: str, used_milli: int) -> int:
        return used_milli * self.present_part // _WHOLE + self.milli.get(name, 0)


NO_PAST = Past({}, _WHOLE)


def is_counted(queue: Queue | None) -> bool:
    return queue is not None and (queue.budget is not None or queue.half_life is not None)


class PastUse:
    def __init__(self, record: PastUseRecord, held: Iterable[Amounts]) -> None:
        self.record = record
        self.budget: Budget | None = None
        self.half_life_ms: int | None = None
        self._held_milli: Counter[str] = Counter()
        for resources_milli in held:
            self._held_milli.update(_with_pods(resources_milli))

    def define(self, queue: Queue | None) -> None:
        """What is no longer asked for is forgotten."""
        self.budget = queue.budget if queue else None
        self.half_life_ms = to_ms(queue.half_life) if queue and queue.half_life else None
        if self.budget is None:
            self.record.days.clear()
        if self.half_life_ms is None:
            self.record.faded.clear()

    def begin(self, resources_milli: Amounts, now_ms: int) -> None:
        self.advance(now_ms)
        self._held_milli.update(_with_pods(resources_milli))

    def end(self, resources_milli: Amounts, at_ms: int, now_ms: int) -> None:
        """The news may be late, and then the time since the end is taken off again."""
        self.advance(now_ms)
        milli = _with_pods(resources_milli)
        self._held_milli -= Counter(milli)
        self._add(milli, at_ms, sign=-1)

    def advance(self, now_ms: int) -> None:
        """Count what is held, up to this time."""
        record, from_ms = self.record, self.record.until_ms
        if now_ms <= from_ms:
            return
        record.until_ms = now_ms
        if self.half_life_ms:
            left = 0.5 ** ((now_ms - from_ms) / self.half_life_ms)
            record.faded = {name: amount * left for name, amount in record.faded.items()}
        self._add(self._held_milli, from_ms, sign=1)
        for day in [day for day in record.days if day < now_ms - _LONGEST_PERIOD_MS]:
            del record.days[day]

    def spending(self, root: str) -> Spending:
        record, budget = self.record, self.budget
        spent: Counter[str] = Counter()
        if budget:
            start_ms, _ = period_around(record.until_ms, budget.per)
            for day, amounts in record.days.items():
                if day >= start_ms:
                    spent.update(amounts)
        names = budget.hours if budget else ()
        return Spending(
            pool=record.pool,
            queue=record.queue,
            root=root,
            at_ms=record.until_ms,
            spent={name: spent[name] for name in names if spent[name]},
            held_milli={name: self._held_milli[name] for name in names if self._held_milli[name]},
        )

    def _add(self, milli: Mapping[str, int], from_ms: int, sign: int) -> None:
        """For the time from then until `until_ms`. Nothing falls below 0, which it would if an
        attempt had ended before the count began."""
        record = self.record
        if not milli or from_ms >= record.until_ms:
            return
        if self.budget:
            for day, span_ms in periods_between(from_ms, record.until_ms, _DAY_MS):
                totals = record.days.setdefault(day, {})
                for name, amount in milli.items():
                    totals[name] = max(0, totals.get(name, 0) + sign * amount * span_ms)
        if self.half_life_ms:
            counted_ms = sign * _faded_ms(record.until_ms - from_ms, self.half_life_ms)
            for name, amount in milli.items():
                record.faded[name] = max(0, record.faded.get(name, 0) + amount * counted_ms)


def _faded_ms(span_ms: int, half_life_ms: int) -> float:
    """What a time that ends now counts as, when each moment of it has faded by its age."""
    mean_life_ms = half_life_ms / math.log(2)
    return -mean_life_ms * math.expm1(-span_ms / mean_life_ms)


def _with_pods(resources_milli: Amounts) -> dict[str, int]:
    return {PODS: 1000, **dict(resources_milli)}
