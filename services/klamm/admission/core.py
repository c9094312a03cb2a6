"""Admission's core: it takes in requests and releases, then admits what it can in each tree.

A job's record in `assigned-queues` is the only word on what it is charged. The charge rises when
admission grants slots and falls only when the rescheduler releases them, so it always covers the
attempts that are live.
"""

from collections.abc import Mapping, Sequence

from klamm.admission.handlers import decisions, definitions, requests
from klamm.admission.publish import answers, explanation, use
from klamm.admission.state import State
from klamm.runtime.core import Batch, Clock, Handlers, PartitionId, Record, dispatch
from klamm_schemas.private import messages as m

_DECISIONS_PER_STEP = 5000

_HANDLERS: Handlers[State] = {
    m.Request: requests.on_request,
    m.Release: requests.on_release,
    m.Explain: requests.on_explain,
    m.Defined: definitions.on_defined,
    m.Retire: definitions.on_retire,
    m.NodeKinds: definitions.on_node_kinds,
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

        # No newcomer may be refused only because the step ended before its turn.
        decisions.admit(state, _DECISIONS_PER_STEP + len(messages), clock.now_ms)
        requests.refuse_overflow(state, batch)

        answers.send(state, batch)
        explanation.answer(state, batch)
        batch.wake_at_ms = state.wake_at_ms(clock.now_ms, use.publish(state, batch))
        return batch
