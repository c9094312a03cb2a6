"""The past use of those queues of one pool that have a budget or a half-life."""

from collections.abc import Callable, Iterable

from klamm.model.definitions import Definitions
from klamm.model.timers import Timers
from klamm.scheduler.state.past_use import PastUse, is_counted
from klamm.scheduler.state.shares import Shares
from klamm_schemas.private.past_use import PastUseRecord
from klamm_schemas.private.spec import Amounts


class PastUses:
    def __init__(
        self,
        pool: str,
        definitions: Definitions,
        shares: Shares,
        held_by: Callable[[str], Iterable[Amounts]],
    ) -> None:
        self._pool = pool
        self._definitions = definitions
        self._shares = shares
        self._held_by = held_by
        # All go by queue.
        self.by_queue: dict[str, PastUse] = {}
        self.changed: dict[str, PastUse] = {}
        """Those that are to be stored, and told to admission."""
        self.spent: dict[str, tuple[str, ...]] = {}
        """The resources of which a queue has spent its whole budget in this pool alone."""
        self.timers = Timers()
        """When that may change."""

    def restore(self, record: PastUseRecord) -> None:
        """Call this once the placements are restored."""
        self.changed[record.queue] = self._add(record)

    def changing(self, queue: str, now_ms: int) -> PastUse | None:
        """For a caller that is about to change what the queue holds. None if it is not counted."""
        if queue not in self.by_queue:
            if not is_counted(self._definitions.queues.get(queue)):
                return None
            first = next(iter(self.by_queue.values()), None)
            since_ms = min(first.record.since_ms, now_ms) if first else now_ms
            self._add(
                PastUseRecord(pool=self._pool, queue=queue, since_ms=since_ms, until_ms=now_ms)
            )
        self.changed[queue] = self.by_queue[queue]
        return self.by_queue[queue]

    def redefine(self, queue: str, now_ms: int) -> None:
        if past_use := self.changing(queue, now_ms):
            past_use.advance(now_ms)
            past_use.define(self._definitions.queues.get(queue))

    def _add(self, record: PastUseRecord) -> PastUse:
        past_use = self.by_queue[record.queue] = PastUse(record, self._held_by(record.queue))
        past_use.define(self._definitions.queues.get(record.queue))
        if past_use.half_life_ms:
            self._shares.invalidate()
        return past_use
