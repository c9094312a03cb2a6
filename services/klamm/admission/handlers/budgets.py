"""Holds a queue's jobs back while its budget is spent, and lets them go on when it renews.

Each pool's scheduler says what the queue has spent there and at what rate, so admission knows the
sum at any time. A job that has slots is told to start no more attempts, and releases each slot as
its attempt ends. An eviction would promise those slots to others, though they may be in use for
days.
"""

from klamm.admission.handlers import grants, proposals
from klamm.admission.state import State
from klamm.admission.state.queues import QueueConfig, QuotaQueue, QuotaTree
from klamm.model.budgets import drawn_on
from klamm.runtime.core import Batch
from klamm_schemas.private.past_use import BUDGET_KEY, BudgetRecord, Spending
from klamm_schemas.private.records import QuotaJob


def on_spending(state: State, spending: Spending, batch: Batch) -> None:
    """It may come before the definition that has the budget, and so is kept in any case."""
    name = spending.queue
    record = state.budgets.setdefault(name, BudgetRecord(queue=name, root=spending.root))
    record.root = spending.root
    record.spendings.pop(spending.pool, None)
    if spending.spent or spending.held_milli:
        record.spendings[spending.pool] = spending
    state.budget_timers.set(name, batch.now_ms)


def enforce(state: State, batch: Batch) -> None:
    while due := state.budget_timers.first_due(batch.now_ms):
        _, name = due
        queue = state.trees.queue(name)
        balance = state.balance(queue, batch.now_ms)
        state.budget_timers.set(name, balance.changes_at_ms if balance else None)
        before, queue.spent = queue.spent, balance.spent if balance else ()
        if queue.config and queue.spent != before:
            _follow(state, queue, queue.config, {*before} ^ {*queue.spent}, batch.now_ms)
        _store(state, queue, batch)
        state.changed_queues.add(name)


def _store(state: State, queue: QuotaQueue, batch: Batch) -> None:
    name = queue.name
    if queue.config and name not in state.budgets:
        state.budgets[name] = BudgetRecord(queue=name, root=queue.config.tree.root)
    record = state.budgets.get(name)
    if record and (record.spendings or queue.spent):
        record.spent = queue.spent
        batch.put(BUDGET_KEY + name, record)
    else:
        state.budgets.pop(name, None)
        batch.delete(BUDGET_KEY + name)


def _follow(
    state: State, queue: QuotaQueue, config: QueueConfig, changed: set[str], now_ms: int
) -> None:
    """These resources have just been spent, or are no longer."""
    affected = [job for job in queue.jobs.values() if drawn_on(job.resources_milli, changed)]
    for job in affected:
        if queue.spent_of(job.resources_milli):
            _hold_back(job, config.tree)
        elif job.slots:
            with config.tree.changing(job):
                # As a grant, so that a release which crosses it cannot undo it.
                grants.grant(job, 0, now_ms)
    state.answer_later(affected)
    config.tree.changed[queue.name] = queue
    state.retry(config.tree)


def _hold_back(job: QuotaJob, tree: QuotaTree) -> None:
    if job.uid in tree.proposals.open:
        proposals.close(tree, job.uid)
    if job.promised:
        with tree.changing(job):
            job.promised = 0
