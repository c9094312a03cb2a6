"""How a pool's queues stand against each other, worked out once for many searches for victims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from itertools import takewhile

from klamm.scheduler.tenants import Tenant

_ROUNDING = 1e-9


class Standings:
    """Valid until an attempt is placed or preempted."""

    def __init__(self, tenants: Iterable[Tenant], total: Mapping[str, int]) -> None:
        self._tenants = list(tenants)
        self._total = total
        self._rounded_weights = sum(tenant.weight for tenant in self._tenants)
        # Now, since a search charges the tenants with its plans.
        levels = ((t.level(total), t) for t in self._tenants if self.is_above_share(t))
        self._above_share = sorted(levels, key=lambda entry: -entry[0])

    def is_above_share(self, tenant: Tenant) -> bool:
        if not self._rounded_weights:
            return False
        excess = tenant.level(self._total) * self._rounded_weights - 1
        if abs(excess) > _ROUNDING:
            return excess > 0
        return tenant.exact_level(self._total) * self._weights > 1

    def above(self, other: Tenant) -> Iterator[Tenant]:
        """The queues that are above their share, and above this one as it is now."""
        level = other.level(self._total) * (1 + _ROUNDING)
        return (tenant for _, tenant in takewhile(lambda e: e[0] > level, self._above_share))

    def of_root(self, root: str, below: int) -> Iterator[Tenant]:
        """The queues of a tree that have attempts of a priority below this."""
        return (tenant for _, tenant in takewhile(lambda e: e[0] < below, self._by_root[root]))

    @cached_property
    def _weights(self) -> Fraction:
        return sum((tenant.exact_weight for tenant in self._tenants), Fraction(0))

    @cached_property
    def _by_root(self) -> dict[str, list[tuple[int, Tenant]]]:
        by_root = defaultdict(list)
        lowest = ((min(t.occupants), t) for t in self._tenants if t.occupants)
        for entry in sorted(lowest, key=lambda entry: entry[0]):
            by_root[entry[1].root].append(entry)
        return by_root
