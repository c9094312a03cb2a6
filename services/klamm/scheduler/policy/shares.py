"""How a pool's queues compare with each other, worked out once for many searches for victims."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property

from klamm.scheduler.state.queues import PoolQueue

_ROUNDING = 1e-9


class ShareSnapshot:
    """It holds until an attempt is placed or preempted."""

    def __init__(self, queues: Iterable[PoolQueue], total: Mapping[str, int]) -> None:
        self._queues = list(queues)
        self._total = total
        self._weights = sum(queue.weight for queue in self._queues)
        self._is_above: dict[Hashable, bool] = {}
        # Not later, since a search charges the queues with what it tries.
        above = [queue for queue in self._queues if self.is_above_share(queue)]
        self._shares = {queue: queue.weighted_share(total) for queue in above}
        self._after_least_loss: dict[PoolQueue, float] = {}
        self._highest_first = sorted(above, key=lambda queue: self._shares[queue], reverse=True)

    def is_above_share(self, queue: PoolQueue) -> bool:
        """As the queue is charged now."""
        if not self._weights:
            return False
        excess = queue.weighted_share(self._total) * self._weights - 1
        if abs(excess) > _ROUNDING:
            return excess > 0
        # In a pool that is shared fairly most queues come here, and fractions are slow.
        holding = queue.weight, *queue.used.items()
        if holding not in self._is_above:
            share = queue.exact_weighted_share(self._total)
            self._is_above[holding] = share * self._exact_weights > 1
        return self._is_above[holding]

    def above(self, other: PoolQueue) -> Iterator[PoolQueue]:
        """The queues that are above their share, and above this one as it is charged now."""
        threshold = other.weighted_share(self._total) * (1 + _ROUNDING)
        for queue in self._highest_first:
            if self._shares[queue] <= threshold:
                return
            yield queue

    def able_to_give(self, other: PoolQueue) -> Iterator[PoolQueue]:
        """Those of the queues above this one that could lose an attempt and not fall below it."""
        threshold = other.weighted_share(self._total) * (1 - _ROUNDING)
        for queue in self.above(other):
            if queue not in self._after_least_loss:
                self._after_least_loss[queue] = queue.weighted_share_after_least_loss(self._total)
            if self._after_least_loss[queue] >= threshold:
                yield queue

    def of_root(self, root: str, highest_priority: float) -> Iterator[PoolQueue]:
        """The queues of a tree that have placements of at most this priority."""
        for queue in self._lowest_priority_first[root]:
            if queue.lowest_priority > highest_priority:
                return
            yield queue

    @cached_property
    def _exact_weights(self) -> Fraction:
        counts = Counter(queue.weight for queue in self._queues)
        return sum((Fraction(str(weight)) * n for weight, n in counts.items()), Fraction(0))

    @cached_property
    def _lowest_priority_first(self) -> dict[str, list[PoolQueue]]:
        by_root = defaultdict(list)
        for queue in sorted(self._queues, key=lambda queue: queue.lowest_priority):
            by_root[queue.root].append(queue)
        return by_root
