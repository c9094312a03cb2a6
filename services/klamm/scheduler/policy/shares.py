"""How a pool's queues compare with each other, worked out once for many searches for victims.

Two queues are compared by their branches: the queue or cohort of each that is just below their
common ancestor. Without weights on cohorts, those are the queues themselves.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from klamm.model.shares import ShareAccount
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import PoolQueue

_ROUNDING = 1e-9


class ShareSnapshot:
    """It holds until an attempt is placed or preempted."""

    def __init__(self, pool: Pool) -> None:
        self._queues = list(pool.queues.values())
        self._total = pool.nodes.total
        self._is_above: dict[Hashable, bool] = {}
        self._fair_share_per_weight: dict[ShareAccount | None, float] = {}
        """Of the children of each account."""
        self._shares: dict[ShareAccount, float] = {}
        self._highest_first: dict[ShareAccount | None, list[ShareAccount]] = {}
        """The children of each account that are above their share."""
        self._after_least_loss: dict[tuple[PoolQueue, ShareAccount], float] = {}
        # Not later, since a search charges the queues with what it tries.
        self._compare_children(pool.shares.top)

    def is_above_share(self, account: ShareAccount) -> bool:
        """As it is charged now."""
        if account.parent is None or not account.parent.total_weight:
            return False
        fair_share = account.weight * self._fair_share_per_weight[account.parent]
        excess = account.share(self._total) - fair_share
        if abs(excess) > _ROUNDING * fair_share:
            return excess > 0
        # In a pool that is shared fairly most queues come here, and fractions are slow.
        holding = account.parent, account.weight, *account.counted.items()
        if holding not in self._is_above:
            self._is_above[holding] = account.exact_share(self._total) > account.exact_fair_share
        return self._is_above[holding]

    def may_lose(self, queue: PoolQueue, branch: ShareAccount) -> bool:
        """Whether it is above its share, as is each cohort up to its branch.

        A cohort may be above only by the past use of queues that have no work now. Then none of
        its children is, and any may lose, or a team could shed its past by making a new queue.
        """
        below = queue.lineage[: queue.lineage.index(branch)]
        return self.is_above_share(branch) and all(
            self.is_above_share(each) or not self._highest_first.get(each.parent) for each in below
        )

    def above(self, other: PoolQueue) -> Iterator[PoolQueue]:
        """The queues that may lose, in branches above this one's as it is charged now."""
        for _, branch in self._branches_above(other):
            yield from self._queues_above_share(branch)

    def able_to_give(self, other: PoolQueue) -> Iterator[PoolQueue]:
        """Those of them that could lose an attempt, and whose branch would not fall below."""
        for own_share, branch in self._branches_above(other):
            for queue in self._queues_above_share(branch):
                if (queue, branch) not in self._after_least_loss:
                    after = queue.weighted_share_after_least_loss(branch, self._total)
                    self._after_least_loss[queue, branch] = after
                if self._after_least_loss[queue, branch] >= own_share * (1 - _ROUNDING):
                    yield queue

    def of_root(self, root: str, highest_priority: float) -> Iterator[PoolQueue]:
        """The queues of a tree that have placements of at most this priority."""
        for queue in self._lowest_priority_first[root]:
            if queue.lowest_priority > highest_priority:
                return
            yield queue

    def _compare_children(self, parent: ShareAccount) -> None:
        self._fair_share_per_weight[parent] = parent.fair_share / float(parent.total_weight or 1)
        above = [child for child in parent.children if self.is_above_share(child)]
        self._shares |= {child: child.weighted_share(self._total) for child in above}
        self._highest_first[parent] = sorted(above, key=self._shares.__getitem__, reverse=True)
        for child in parent.children:
            if child.children:
                self._compare_children(child)

    def _branches_above(self, queue: PoolQueue) -> Iterator[tuple[float, ShareAccount]]:
        """Each comes with the weighted share of the queue's own branch beside it."""
        for own in queue.lineage:
            own_share = own.weighted_share(self._total)
            for sibling in self._highest_first.get(own.parent, ()):
                if self._shares[sibling] <= own_share * (1 + _ROUNDING):
                    break
                if sibling is not own:
                    yield own_share, sibling

    def _queues_above_share(self, account: ShareAccount) -> Iterator[PoolQueue]:
        if isinstance(account, PoolQueue):
            yield account
        for child in self._highest_first.get(account) or account.children:
            yield from self._queues_above_share(child)

    @cached_property
    def _lowest_priority_first(self) -> dict[str, list[PoolQueue]]:
        by_root = defaultdict(list)
        for queue in sorted(self._queues, key=lambda queue: queue.lowest_priority):
            by_root[queue.root].append(queue)
        return by_root
