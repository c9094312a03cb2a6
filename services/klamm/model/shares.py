"""How a pool is divided among the queues that have work in it.

Siblings divide their parent's share by their weights. In a tree in which no cohort has a weight,
the cohorts do not count, and each queue is a child of the pool itself.
"""

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from klamm.model.definitions import Definitions
from klamm_schemas.queue import Queue


class ShareAccount:
    """A queue or a cohort within one pool, or the pool as a whole."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.weight = 1.0
        self.parent: ShareAccount | None = None
        self.cohorts: tuple[ShareAccount, ...] = ()
        """Those above it, the nearest first."""
        self.children: dict[ShareAccount, None] = {}
        """Those that have work in the pool."""
        self.counted: Counter[str] = Counter()
        """The use that its share is worked out from, by resource."""
        self.served_at_ms = 0
        """Of a cohort. Of those with equal shares, the one that has waited longest goes first."""
        self._weights: Counter[float] = Counter()
        """Of its children."""
        self._total_weight: Fraction | None = None

    @property
    def lineage(self) -> tuple["ShareAccount", ...]:
        return (self, *self.cohorts)

    def share(self, total: Mapping[str, int]) -> float:
        """Its dominant share: the largest fraction that it has of any resource."""
        return dominant_share(self.counted, total)

    def weighted_share(self, total: Mapping[str, int]) -> float:
        """Sharing is fair when this is the same for all siblings that want more."""
        return self.share(total) / self.weight if self.weight else math.inf

    def exact_share(self, total: Mapping[str, int]) -> Fraction:
        """Preemption turns on equal shares, which rounding would tell apart."""
        shares = (Fraction(used, total[n]) for n, used in self.counted.items() if total[n] > 0)
        return max(shares, default=Fraction(0))

    def exact_weighted_share(self, total: Mapping[str, int]) -> Fraction | float:
        return self.exact_share(total) / _exactly(self.weight) if self.weight else math.inf

    @property
    def fair_share(self) -> float:
        if self.parent is None:
            return 1
        weights = self.parent.total_weight
        return self.parent.fair_share * self.weight / float(weights) if weights else 0

    @property
    def exact_fair_share(self) -> Fraction:
        if self.parent is None:
            return Fraction(1)
        weights = self.parent.total_weight
        return self.parent.exact_fair_share * _exactly(self.weight) / (weights or 1)

    @property
    def total_weight(self) -> Fraction:
        """Of its children."""
        if self._total_weight is None:
            parts = (_exactly(weight) * count for weight, count in self._weights.items())
            self._total_weight = sum(parts, Fraction(0))
        return self._total_weight

    def join(self) -> None:
        """It has work now. Its weight and its parent must not change until it leaves."""
        if self.parent and self not in self.parent.children:
            self.parent.children[self] = None
            self.parent._weigh(self.weight, 1)
            self.parent.join()

    def leave(self) -> None:
        if self.parent:
            del self.parent.children[self]
            self.parent._weigh(self.weight, -1)
            if not self.parent.children:
                self.parent.leave()

    def _weigh(self, weight: float, sign: int) -> None:
        self._weights[weight] += sign
        if not self._weights[weight]:
            del self._weights[weight]
        self._total_weight = None


class ShareTree:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self.top = ShareAccount("")
        self.cohorts: dict[str, ShareAccount] = {}

    def add(self, account: ShareAccount, queue: Queue) -> None:
        self._hang(account, queue.weight, self.parent_of(queue))
        account.join()

    def parent_of(self, queue: Queue) -> ShareAccount:
        return self._cohort(queue.cohort if self._definitions.has_weights(queue) else None)

    def _cohort(self, name: str | None) -> ShareAccount:
        if name is None:
            return self.top
        if name not in self.cohorts:
            self.cohorts[name] = ShareAccount(name)
        account = self.cohorts[name]
        if not account.children:
            cohort = self._definitions.cohorts.get(name)
            weight = 1 if cohort is None or cohort.weight is None else cohort.weight
            self._hang(account, weight, self._cohort(cohort.parent if cohort else None))
        return account

    def _hang(self, account: ShareAccount, weight: float, parent: ShareAccount) -> None:
        account.weight, account.parent = weight, parent
        account.cohorts = () if parent is self.top else parent.lineage


def dominant_share(used: Mapping[str, int], total: Mapping[str, int]) -> float:
    shares = (amount / total[name] for name, amount in used.items() if total[name] > 0)
    return max(shares, default=0)


def branches(one: ShareAccount, other: ShareAccount) -> tuple[ShareAccount, ShareAccount]:
    """The two siblings that two queues are compared by: those just below their common ancestor."""
    for own, others in zip(reversed(one.lineage), reversed(other.lineage), strict=False):
        if own is not others:
            return own, others
    return one, other


@lru_cache(maxsize=1024)
def _exactly(weight: float) -> Fraction:
    """As it was written, so that 0.1 and 0.2 together weigh what 0.3 does."""
    return Fraction(str(weight))
