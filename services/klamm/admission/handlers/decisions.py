"""Runs cycles over each tree that changed, until one changes nothing, and carries them out."""

from collections.abc import Iterable, Iterator

from klamm.admission.handlers.evictions import evict
from klamm.admission.policy import order
from klamm.admission.policy.cycle import Admit, Cycle, Decision, Hurry, KeepPromise, keep_promises
from klamm.admission.policy.nomination import Mode, Nomination
from klamm.admission.policy.preemption import Victim
from klamm.admission.state import State
from klamm.admission.state.queues import QuotaTree
from klamm.admission.state.waiting_index import WaitingIndex
from klamm_schemas.private.records import QuotaJob


def admit(state: State, budget: int, now_ms: int) -> None:
    """It stops after the cycle in which more jobs than the budget have changed."""
    for root, tree in list(state.timed_trees.items()):
        if tree.wake_at_ms is None or tree.wake_at_ms <= now_ms:
            del state.timed_trees[root]
            state.retry(tree)
    for root, tree in list(state.changed_trees.items()):
        for changed in _run_cycles(state.trees.indexes[root], now_ms):
            state.answer_later(changed)
            budget -= len(changed)
            if budget <= 0:
                break
        del state.changed_trees[root]
        if tree.wake_at_ms is not None:
            state.timed_trees[root] = tree
        if budget <= 0:
            # It goes to the back, so that one tree's flood does not hold up the others.
            state.retry(tree)
            return


def _run_cycles(index: WaitingIndex, now_ms: int) -> Iterator[list[QuotaJob]]:
    """Yields the jobs that each cycle has changed. The caller may stop after any."""
    tree = index.tree
    while True:
        index.invalidate_changed()
        if tree.should_retry:
            tree.should_retry = False
            tree.wake_at_ms = None
            index.retry_all()
        yield _carry_out(tree, keep_promises(tree, now_ms), now_ms)

        queues = order.unindexed_queues(index)
        has_moved = True
        while order.add_indexed_queues(index, queues) or (queues and has_moved):
            cycle = Cycle(tree, queues, now_ms)
            yield _carry_out(tree, cycle.decisions(), now_ms)
            queues, has_moved = cycle.queues_with_heads, cycle.has_moved
        if not tree.should_retry:
            return


def _carry_out(tree: QuotaTree, decisions: Iterable[Decision], now_ms: int) -> list[QuotaJob]:
    changed: list[QuotaJob] = []
    for decision in decisions:
        match decision:
            case Admit(job, nomination):
                _admit(tree, job, nomination, now_ms)
                changed += [victim.job for victim in nomination.victims]
            case KeepPromise(job, slots):
                _keep_promise(tree, job, slots, now_ms)
            case Hurry(job, victims):
                _hurry(tree, job, victims)
                changed += [victim.job for victim in victims]
        changed.append(decision.job)
    return changed


def _admit(tree: QuotaTree, job: QuotaJob, nomination: Nomination, now_ms: int) -> None:
    for victim in nomination.victims:
        if victim.is_promise:
            with tree.changing(victim.job):
                victim.job.promised = max(0, victim.job.promised - victim.slots)
        else:
            stops = victim.slots if nomination.mode == Mode.PREEMPTS else 0
            evict(tree, victim.job, _cause(job, victim.job), yields=victim.slots, stops=stops)

    with tree.changing(job):
        job.flavors = nomination.choice.flavors
        if nomination.mode == Mode.FITS:
            _grant(job, nomination.slots, now_ms)
            return
        job.promised = nomination.slots
        if nomination.mode == Mode.WAITS_FOR_YIELD:
            tree.asked_to_yield[job.uid] += 1
        elif not all(victim.is_promise for victim in nomination.victims):
            job.preemptions += 1
    # Its victims may free more than it needs, or nothing that it must wait for.
    tree.should_retry = True


def _keep_promise(tree: QuotaTree, job: QuotaJob, slots: int, now_ms: int) -> None:
    with tree.changing(job):
        job.promised -= slots
        _grant(job, slots, now_ms)
    # Its slots could not be taken while they were only promised.
    tree.should_retry = True


def _hurry(tree: QuotaTree, job: QuotaJob, victims: list[Victim]) -> None:
    for victim in victims:
        evict(tree, victim.job, _cause(job, victim.job), stops=victim.slots)
    # It stands in no line while it has a promise, so its shape may change.
    job.preemptions += 1


def _grant(job: QuotaJob, slots: int, now_ms: int) -> None:
    if not job.slots:
        job.admitted_at_ms = now_ms
    job.slots += slots
    job.grants += 1


def _cause(job: QuotaJob, victim: QuotaJob) -> str:
    if job.queue == victim.queue:
        return (
            f"job {job.job_id}, of priority {job.priority}, needed its quota in queue {job.queue}"
        )
    return f"job {job.job_id} of queue {job.queue} reclaimed quota that it had borrowed"
