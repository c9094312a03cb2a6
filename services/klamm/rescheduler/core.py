"""The rescheduler's core. It alone changes a job's state and writes its events, so a job ends
exactly once.

A step first lets each message change its job, then reconciles each changed job once.
"""

from collections.abc import Mapping, Sequence

from klamm.model.numbers import earliest
from klamm.rescheduler.handlers import (
    about_job,
    attempts,
    claims,
    cycles,
    definitions,
    dependencies,
    explain,
    index_dependencies,
    old_probes,
    orders,
    reconcile,
    scheduler_requests,
    submissions,
)
from klamm.rescheduler.state import State
from klamm.runtime.core import Batch, Clock, Handlers, PartitionId, Record, dispatch
from klamm_schemas.private import messages as m
from klamm_schemas.private.cycles import Ancestry, AskAncestry, Probe
from klamm_schemas.private.extras import Delayed

DEFAULT_DEPENDENCY_GRACE_MS = 60_000

_HANDLERS: Handlers[State] = {
    # From the deduper.
    m.Create: submissions.on_create,
    m.Repeated: about_job(submissions.on_repeated),
    m.Mark: submissions.on_mark,
    m.Order: orders.on_order,
    m.Defined: definitions.on_defined,
    m.Behind: dependencies.on_behind,
    # From admission.
    m.Grant: claims.on_answer,
    m.Evict: claims.on_answer,
    m.Refuse: claims.on_refuse,
    # From the scheduler.
    m.Started: about_job(attempts.on_started),
    Delayed: about_job(attempts.on_delayed),
    m.Ended: attempts.on_ended,
    m.Withdrawn: about_job(attempts.on_withdrawn),
    m.Gone: about_job(attempts.on_gone),
    m.Unschedulable: about_job(scheduler_requests.on_unschedulable),
    # From either of the two.
    m.Explain: explain.on_explain,
    # From the rescheduler's own partitions.
    m.Watch: dependencies.on_watch,
    m.Unwatch: dependencies.on_unwatch,
    m.Watched: dependencies.on_watched,
    m.IndexesEnded: about_job(index_dependencies.on_indexes_ended),
    AskAncestry: cycles.on_ask,
    Ancestry: cycles.on_ancestry,
    Probe: cycles.on_probe,
}


class Rescheduler:
    def __init__(
        self, partition: PartitionId, dependency_grace_ms: int = DEFAULT_DEPENDENCY_GRACE_MS
    ) -> None:
        self.state = State(partition.number, partition.count, dependency_grace_ms)

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.state.restore(records)

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        state, batch = self.state, Batch(clock.now_ms, census=self.state.jobs.census)
        review_at_ms = reconcile.review_restored_jobs(state, clock.now_ms)
        for message in messages:
            dispatch(_HANDLERS, state, message, batch)
        dependencies.expire_watches(state, batch)
        dependencies.probe_for_old_watches(state, batch)
        reconcile.changed_and_due_jobs(state, batch)
        explain.begin_all(state, batch)
        old_probes.send_due(state, batch)
        more_at_ms = cycles.send_due(state, batch)
        state.jobs.make_oldest_dormant()
        batch.wake_at_ms = earliest(
            state.jobs.wake_at_ms,
            state.watches.wake_at_ms,
            state.old_probes.wake_at_ms,
            more_at_ms,
            review_at_ms,
        )
        return batch
