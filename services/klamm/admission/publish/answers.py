"""Stores each job that a step has changed, and tells the rescheduler what it now holds."""

from klamm.admission.policy.reasons import why_out_of_budget, why_waiting
from klamm.admission.state import State
from klamm.admission.state.flavors import Shape
from klamm.runtime.core import RESCHEDULER, Batch, Sent
from klamm_schemas.private.messages import Evict, Grant, Wait
from klamm_schemas.private.records import QuotaJob


def send(state: State, batch: Batch) -> None:
    # A flood brings thousands of jobs that wait for one reason.
    reasons: dict[tuple[str, Shape], Wait] = {}
    for job in state.to_answer.values():
        wait = None
        if not job.slots and job.evicted_to is None:
            shape = Shape.of(job)
            if (job.queue, shape) not in reasons:
                reasons[job.queue, shape] = why_waiting(shape, state.trees.queues[job.queue])
            wait = reasons[job.queue, shape]
        elif state.budgets:
            wait = why_out_of_budget(job.resources_milli, state.trees.queues[job.queue])
        batch.put(state.key_of(job), job)
        if (answer := _answer(job, wait)) == state.taken.get(job.uid):
            batch.implied.append(Sent(RESCHEDULER, job.job_id, answer))
        else:
            batch.send(RESCHEDULER, job.job_id, answer)
        state.changed_queues.add(job.queue)
    state.to_answer.clear()
    state.taken.clear()


def _answer(job: QuotaJob, wait: Wait | None) -> Grant | Evict:
    if job.evicted_to is None:
        return Grant(job.uid, job.epoch, job.slots, wait, job.flavors, job.grants)
    return Evict(
        job.uid,
        job.epoch,
        job.evicted_to,
        job.preempted_to,
        job.cause,
        job.flavors,
        job.grants,
        job.preempted_indexes,
        wait,
    )
