"""Admission's core: it takes in requests and releases, then admits what it can in each tree.

A job's record in `assigned-queues` alone says what it is charged. The charge rises when
admission grants slots and falls only when the rescheduler releases them, so it covers the
attempts that are live. Only in a queue that admits all may they come first.
"""

from collections.abc import Mapping, Sequence

from klamm.admission.handlers import budgets, decisions, definitions, proposals, requests
from klamm.admission.publish import answers, explanation, use
from klamm.admission.state import State
from klamm.runtime.core import Batch, Clock, Handlers, PartitionId, Record, dispatch
from klamm_schemas.private import messages as m
from klamm_schemas.private.past_use import Spending
from klamm_schemas.private.proposals import PoolChanged, Proof, WaitingForNodes

_DECISIONS_PER_STEP = 5000

_HANDLERS: Handlers[State] = {
    m.Request: requests.on_request,
    m.Release: requests.on_release,
    m.Explain: requests.on_explain,
    m.Defined: definitions.on_defined,
    m.Retire: definitions.on_retire,
    m.NodeKinds: definitions.on_node_kinds,
    Proof: proposals.on_proof,
    PoolChanged: proposals.on_pool_changed,
    WaitingForNodes: proposals.on_waiting_for_nodes,
    Spending: budgets.on_spending,
}


class Admission:
    def __init__(self, partition: PartitionId) -> None:
        self.state = State(partition.number, partition.owns)

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.state.restore_definitions(records)
        definitions.rebuild_trees(self.state)
        self.state.restore_jobs(records)

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        state, batch = self.state, Batch(clock.now_ms)
        for message in messages:
            dispatch(_HANDLERS, state, message, batch)
        if state.are_trees_outdated:
            definitions.rebuild_trees(state)
        definitions.enforce_on_overtaken_queues(state)

        budgets.enforce(state, batch)
        proposals.ask_who_waits(state, batch)
        decisions.commit_proofs(state, clock.now_ms)
        # The budget covers every new job, or `max_queued_jobs` could refuse one that would fit.
        decisions.admit(state, _DECISIONS_PER_STEP + len(messages), batch)
        requests.refuse_overflow(state, batch)

        answers.send(state, batch)
        explanation.answer(state, batch)
        batch.wake_at_ms = state.wake_at_ms(clock.now_ms, use.publish(state, batch))
        return batch
