"""Answers `explain`: why a job has no slots, or not all that it wants, in numbers."""

from dataclasses import replace
from itertools import islice

from klamm.admission.policy import estimates
from klamm.admission.policy.nomination import why_unschedulable
from klamm.admission.state import State
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue
from klamm.admission.state.ranks import rank
from klamm.model.budgets import Balance, drawn_on
from klamm.model.privacy import name_job
from klamm.model.quota import QuotaKey
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.explanation import QuotaFindings, Shortage
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.quantities import format_milli, parse_quantity
from klamm_schemas.status import BudgetUse

_MOST_NAMED = 3


def answer(state: State, batch: Batch) -> None:
    for explain in state.to_explain:
        explanation = explain.explanation
        if job := state.jobs.get(explanation.uid):
            queue = state.trees.queues[job.queue]
            balance = state.balance(queue, batch.now_ms)
            budget = _budget(job, balance) if balance else []
            explanation.quota = replace(_findings(job, queue), budget=budget)
            if explanation.state == "queued" and (
                at := _estimate(job, queue, budget, batch.now_ms)
            ):
                explanation.estimated_start_at = at
        batch.send(RESCHEDULER, explanation.id, explain)
    state.to_explain.clear()


def _estimate(job: QuotaJob, queue: QuotaQueue, budget: list[BudgetUse], now_ms: int) -> str | None:
    if queue.spent_of(job.resources_milli):
        return budget[0].renews_at if all(use.hours for use in budget) else None
    start_ms = estimates.start_ms(job, queue, now_ms)
    return format_instant(start_ms) if start_ms else None


def _budget(job: QuotaJob, balance: Balance) -> list[BudgetUse]:
    return [use for use in balance.uses() if drawn_on(job.resources_milli, [use.resource])]


def _findings(job: QuotaJob, queue: QuotaQueue) -> QuotaFindings:
    config, own = queue.config, rank(job)
    flavors = job.flavors if job.slots else ()
    if config is None or job.slots >= job.most:
        return QuotaFindings(slots=job.slots, wanted=job.most, flavors=flavors)
    ahead = sum(line.bisect_left(own) for line in queue.lines.values())
    is_in_line = own in queue.lines.get(Shape.of(job), ())
    shortages = _shortages(job, config) if config.is_open else []
    return QuotaFindings(
        slots=job.slots,
        wanted=job.most,
        flavors=flavors,
        place=ahead + 1 if is_in_line else None,
        waiting=sum(map(len, queue.lines.values())),
        shortages=shortages,
        notes=[*_loans(shortages, config), *_notes(job, queue, config, ahead)],
    )


def _shortages(job: QuotaJob, config: QueueConfig) -> list[Shortage]:
    tree, account = config.tree, config.account
    needed: dict[QuotaKey, int] = {}
    for choice in config.flavors.usable(Shape.of(job)):
        for key, amount in choice.charge:
            needed[key] = amount * job.smallest_grant

    shortages = []
    for key, need in needed.items():
        available = tree.actual.available(account, key)
        # The planned usage of a job with a promise already counts its own slots.
        if not job.promised:
            available = min(available, tree.planned.available(account, key))
        available = max(0, available)
        if need > available:
            flavor, resource = key
            shortage = Shortage(
                flavor=flavor or None,
                resource=resource,
                needed=format_milli(need),
                available=format_milli(available),
                short_by=format_milli(need - available),
                nominal=format_milli(account.total[key]),
                used=format_milli(tree.actual.used[account][key]),
            )
            shortages.append(shortage)
    return shortages


def _loans(shortages: list[Shortage], config: QueueConfig) -> list[str]:
    """Why a queue can be short although it is within its own quota."""
    lent = [
        each.resource
        for each in shortages
        if parse_quantity(each.used) + parse_quantity(each.needed) <= parse_quantity(each.nominal)
    ]
    cohort = config.definition.cohort
    if not lent or cohort is None:
        return []
    note = f"the rest of its {lent[0]} is lent or promised to other jobs of cohort {cohort}"
    if config.definition.preemption.reclaim_within_cohort == "never":
        note += "; reclaim_within_cohort would take it back"
    return [note]


def _notes(job: QuotaJob, queue: QuotaQueue, config: QueueConfig, ahead: int) -> list[str]:
    if job.evicted_to is not None:
        return [f"it gives up all but {job.evicted_to} of its slots: {job.cause}"]
    if job.promised:
        tree = config.tree
        others = [
            name_job(other.job_id, tree.config_of(other).definition, job.queue).removeprefix("job ")
            for other in islice(tree.leaving.values(), _MOST_NAMED)
        ]
        return [f"its quota is held for it, until {', '.join(others)} give up theirs"]
    if job.slots:
        return []

    notes, shape = [], Shape.of(job)
    if config.is_open:
        for choice in config.flavors.usable(shape):
            if wait := why_unschedulable(job, choice, config):
                notes.append(f"nobody gives up quota for it, since it {wait.message}")
    if not shape.may_preempt:
        notes.append(f"it has preempted {job.preemptions} times in vain, and does so no more")
    if queue.is_at_max_running_jobs:
        limit = config.definition.max_running_jobs
        notes.append(f"{queue.admitted} jobs are admitted, and max_running_jobs is {limit}")
    if queue.is_user_at_limit(job.user):
        whose = f"of {job.user}" if job.user else "without a user"
        count, limit = queue.admitted_by_user[job.user], config.definition.max_running_jobs_per_user
        notes.append(f"{count} jobs {whose} are admitted, and max_running_jobs_per_user is {limit}")
    heads = [line[0] for each, line in queue.lines.items() if not queue.holds_back(each)]
    if ahead and config.is_strict and heads and min(heads) < rank(job):
        first = queue.jobs[min(heads).uid]
        notes.append(f"the queue is strict_fifo, and job {first.job_id} is at its head")
    return notes
