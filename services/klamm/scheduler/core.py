"""The scheduler's core: it takes in reports and requests, then schedules each pool that changed."""

from collections.abc import Mapping, Sequence

from klamm.model.numbers import earliest
from klamm.runtime.core import Batch, Clock, Handlers, PartitionId, Record, dispatch
from klamm.scheduler.handlers import (
    budgets,
    decisions,
    definitions,
    maintenance,
    proposals,
    quarantine,
    reports,
    requests,
)
from klamm.scheduler.publish import explanation, node_load, past_use, usage
from klamm.scheduler.publish.node_kinds import NodeKindsPublisher
from klamm.scheduler.publish.shares import SharePublisher
from klamm.scheduler.publish.shortages import ShortagePublisher
from klamm.scheduler.state import State
from klamm_schemas.private import messages as m
from klamm_schemas.private.proposals import AskWhoWaits, Propose

DEFAULT_NODE_TIMEOUT_MS = 30_000

HANDLERS: Handlers[State] = {
    m.Run: requests.on_run,
    m.Stop: requests.on_stop,
    m.Withdraw: requests.on_withdraw,
    m.Proceed: requests.on_proceed,
    m.Forget: requests.on_forget,
    m.WatchNodes: requests.on_watch_nodes,
    m.Explain: requests.on_explain,
    Propose: proposals.on_propose,
    AskWhoWaits: proposals.on_ask_who_waits,
    m.NodeOrder: maintenance.on_node_order,
    m.Defined: definitions.on_defined,
}


class Scheduler:
    def __init__(
        self,
        partition: PartitionId,
        node_timeout_ms: int = DEFAULT_NODE_TIMEOUT_MS,
        *,
        is_metered: bool = False,
    ) -> None:
        self._partition = partition
        self.state = State(node_timeout_ms, is_metered=is_metered)
        self._shares = SharePublisher(self.state.pools)
        self._node_kinds = NodeKindsPublisher(self.state.pools, partition.count)
        self._shortages = ShortagePublisher(self.state)

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.state.restore(records)
        self._shares.restored()

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        state, batch = self.state, Batch(clock.now_ms)
        for record in intake:
            reports.on_record(state, record, self._partition, clock, batch)
        for message in messages:
            dispatch(HANDLERS, state, message, batch)
        reports.notice_silence(state, clock, batch)
        quarantine.notice_time(state, batch)
        maintenance.notice_time(state, batch)

        for pool in state.pools_to_schedule(clock.now_ms):
            self._node_kinds.note(pool)
            if pool.nodes_changed:
                batch.quarantined[pool.name] = len(state.quarantines.in_force(pool.name))
            budgets.enforce(pool, clock.now_ms)
            decisions.schedule(state, pool, clock, batch)
            # Again, since the new attempts spend the budget sooner.
            budgets.enforce(pool, clock.now_ms)
            pool.wake_by(pool.past_uses.timers.next_ms)
            pool.wake_for_shares(pool.shares.outdated_at_ms)
            past_use.publish(pool.past_uses, state.definitions, batch)
            proposals.answer(state, pool, batch)
            self._shortages.note(pool)
            self._shares.note(pool, batch)

        decisions.store_holds(state, batch)
        explanation.answer(state, batch)
        next_publications_ms = (
            self._shares.publish(batch),
            self._node_kinds.publish(batch),
            self._shortages.publish(batch),
            node_load.publish(state.loads, batch),
            usage.publish(state.meters, batch) if state.meters else None,
        )
        at_the_latest_ms = earliest(
            *next_publications_ms, state.quarantines.next_trial_ms, state.drain_timers.next_ms
        )
        batch.wake_at_ms = state.wake_at_ms(clock.now_ms, at_the_latest_ms)
        return batch
