"""What is left of a queue's budget. The scheduler, admission and the view work it out alike."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta

from klamm.model.numbers import divide_up, earliest
from klamm.model.quota import PODS
from klamm_schemas.budget import Budget, Period
from klamm_schemas.durations import format_instant, to_epoch_ms
from klamm_schemas.private.past_use import Spending
from klamm_schemas.private.spec import Amounts
from klamm_schemas.quantities import to_milli
from klamm_schemas.status import BudgetUse

_HOUR_MS = 3_600_000
_DIGITS = 6


def period_around(at_ms: int, per: Period) -> tuple[int, int]:
    """Its start and its end."""
    day = datetime.fromtimestamp(at_ms // 1000, UTC).replace(hour=0, minute=0, second=0)
    match per:
        case "day":
            start, end = day, day + timedelta(days=1)
        case "week":
            start = day - timedelta(days=day.weekday())
            end = start + timedelta(days=7)
        case "month":
            start = day.replace(day=1)
            end = (start + timedelta(days=31)).replace(day=1)
    return to_epoch_ms(start), to_epoch_ms(end)


def drawn_on(resources_milli: Amounts, names: Collection[str]) -> list[str]:
    """Those of the resources that an attempt with these amounts spends."""
    own = {PODS, *dict(resources_milli)}
    return [name for name in names if name in own]


class Balance:
    """At one time. The amounts are in thousandths of a resource, times milliseconds."""

    def __init__(self, budget: Budget, spendings: Iterable[Spending], now_ms: int) -> None:
        self._now_ms = now_ms
        start_ms, self.renews_at_ms = period_around(now_ms, budget.per)
        self._allowed = {name: to_milli(hours) * _HOUR_MS for name, hours in budget.hours.items()}
        self._used: Counter[str] = Counter()
        self._held_milli: Counter[str] = Counter()
        for spending in spendings:
            if spending.at_ms >= start_ms:
                self._used.update(spending.spent)
            since_then_ms = max(0, now_ms - max(spending.at_ms, start_ms))
            for name, milli in spending.held_milli.items():
                self._used[name] += milli * since_then_ms
                self._held_milli[name] += milli
        self.spent = tuple(name for name in sorted(self._allowed) if self._left(name) <= 0)
        """The resources of which nothing is left."""

    @property
    def changes_at_ms(self) -> int | None:
        """When time alone may change which resources are spent."""
        times_ms = []
        for name, allowed in self._allowed.items():
            if allowed and name in self.spent:
                times_ms.append(self.renews_at_ms)
            elif allowed and self._held_milli[name]:
                times_ms.append(self._now_ms + divide_up(self._left(name), self._held_milli[name]))
        return earliest(*times_ms)

    def uses(self) -> list[BudgetUse]:
        return [
            BudgetUse(
                resource=name,
                hours=_in_hours(allowed),
                spent_hours=_in_hours(self._used[name]),
                left_hours=_in_hours(max(0, self._left(name))),
                renews_at=format_instant(self.renews_at_ms),
            )
            for name, allowed in self._allowed.items()
        ]

    def _left(self, name: str) -> int:
        return self._allowed[name] - self._used[name]


def _in_hours(amount: int) -> float:
    return round(amount / 1000 / _HOUR_MS, _DIGITS)
