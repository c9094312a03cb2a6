"""The shares of one pool's queues and cohorts, and the past use that counts toward them."""

from collections.abc import Collection, Iterable, Iterator

from klamm.model.definitions import Definitions
from klamm.model.numbers import earliest
from klamm.model.shares import ShareTree
from klamm.scheduler.state.past_use import NO_PAST, Past, PastUse
from klamm.scheduler.state.queues import PoolQueue
from klamm_schemas.durations import to_ms

_RECOUNTS_IN_A_HALF_LIFE = 400
_SHORTEST_INTERVAL_MS = 1000
_INTERVALS_UNSEEN = 20


class Shares:
    """The present counts at once. The past is worked out at intervals, so that the order of the
    waiting queues can be kept from one cycle to the next."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._tree = ShareTree(definitions)
        self.top = self._tree.top
        self.pasts: dict[str, Past] = {}
        """By queue, also of those that have no work now."""
        self._span_ms = 0
        """For how long past use had been counted, when it was last worked out."""
        self.recount_at_ms: int | None = None
        self.outdated_at_ms: int | None = None
        """When it is worked out at the latest, for the view, even if no decision needs it."""

    def invalidate(self) -> None:
        """A definition has changed, or the first past use of a queue is being counted."""
        self.recount_at_ms = 0

    def add(self, queue: PoolQueue) -> None:
        self._tree.add(queue, queue.definition)
        past = self.pasts.get(queue.name, NO_PAST)
        if past is NO_PAST and (half_life := queue.definition.half_life):
            # It has yet to use the pool, and its present must weigh as that of the others does.
            past = Past.of({}, self._span_ms, to_ms(half_life))
        queue.count_past(past)

    def recount_if_due(
        self, queues: Collection[PoolQueue], past_uses: Iterable[PastUse], now_ms: int
    ) -> Iterator[str]:
        """Yields the names of the queues whose own share, or whose cohort, has changed."""
        if self.recount_at_ms is None or now_ms < self.recount_at_ms:
            return
        for queue in queues:
            queue.leave()
        for cohort in self._tree.cohorts.values():
            cohort.counted.clear()
        self.pasts, self.recount_at_ms, self.outdated_at_ms = {}, None, None
        for past_use in past_uses:
            if past_use.half_life_ms:
                self._count_past(past_use, past_use.half_life_ms, now_ms)
        for queue in queues:
            before = queue.cohorts, queue.weight, queue.past
            self.add(queue)
            if before != (queue.cohorts, queue.weight, queue.past):
                yield queue.name

    def _count_past(self, past_use: PastUse, half_life_ms: int, now_ms: int) -> None:
        name = past_use.record.queue
        past_use.advance(now_ms)
        self._span_ms = max(0, now_ms - past_use.record.since_ms)
        past = self.pasts[name] = Past.of(past_use.record.faded, self._span_ms, half_life_ms)
        # Whether or not the queue has work, or a team could shed its past with a new queue.
        parent = self._tree.parent_of(self._definitions.queues[name])
        for cohort in () if parent is self.top else parent.lineage:
            cohort.counted.update(past.milli)
        interval_ms = max(_SHORTEST_INTERVAL_MS, half_life_ms // _RECOUNTS_IN_A_HALF_LIFE)
        self.recount_at_ms = earliest(self.recount_at_ms, now_ms + interval_ms)
        self.outdated_at_ms = earliest(
            self.outdated_at_ms, now_ms + _INTERVALS_UNSEEN * interval_ms
        )
