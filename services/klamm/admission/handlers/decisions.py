"""Runs cycles over each tree that changed, until one changes nothing, and carries them out."""

from collections.abc import Iterable, Iterator
from itertools import chain

from klamm.admission.handlers import grants, proposals
from klamm.admission.policy import order, reservations
from klamm.admission.policy.cycle import Admit, Cycle, Decision, keep_promises, move_to_room
from klamm.admission.policy.nomination import confirm
from klamm.admission.policy.preemption import Victim
from klamm.admission.state import State
from klamm.admission.state.flavors import Shape
from klamm.admission.state.proposals import Proposal
from klamm.admission.state.queues import QuotaTree
from klamm.model.backfill import REPLAN_MS
from klamm.model.numbers import earliest
from klamm.runtime.core import Batch
from klamm_schemas.private.proposals import Proof
from klamm_schemas.private.records import QuotaJob

_FEW_HOLDERS = 256
"""With more in a tree, its reservations are too costly to work out after every grant."""


def commit_proofs(state: State, now_ms: int) -> None:
    for proof in state.proofs:
        job = state.jobs.get(proof.uid)
        config = state.trees.queues[job.queue].config if job else None
        asked = config.tree.proposals.open.get(proof.uid) if config else None
        if (
            config
            and asked
            and (asked.job.epoch, asked.question.flavors) == (proof.epoch, proof.flavors)
        ):
            _commit(state, config.tree, proposals.close(config.tree, proof.uid), proof, now_ms)
            state.retry(config.tree)
    state.proofs.clear()


def admit(state: State, budget: int, batch: Batch) -> None:
    """It stops after the cycle in which more jobs than the budget have changed."""
    while due := state.tree_timers.first_due(batch.now_ms):
        _, root = due
        state.tree_timers.set(root, None)
        state.retry(state.trees.by_root[root])
    for root, tree in list(state.changed_trees.items()):
        for changed in _run_cycles(state, tree, batch):
            state.answer_later(changed)
            budget -= len(changed)
            if budget <= 0:
                break
        del state.changed_trees[root]
        state.tree_timers.set(root, tree.wake_at_ms)
        if budget <= 0:
            # It goes to the back, so that one tree's flood does not hold up the others.
            state.retry(tree)
            return


def _run_cycles(state: State, tree: QuotaTree, batch: Batch) -> Iterator[list[QuotaJob]]:
    """Yields the jobs that each cycle has changed. The caller may stop after any."""
    index, now_ms = state.trees.indexes[tree.root], batch.now_ms
    while True:
        index.invalidate_changed()
        if tree.should_retry:
            tree.should_retry = False
            tree.wake_at_ms = None
            index.retry_all()
        first = chain(keep_promises(tree, now_ms), move_to_room(tree, now_ms))
        yield _carry_out(state, tree, first, batch)

        queues = order.unindexed_queues(index)
        has_moved, has_passed_over = True, False
        while order.add_indexed_queues(index, queues) or (queues and has_moved):
            _replan_if_due(tree, has_passed_over, now_ms)
            cycle = Cycle(tree, queues, now_ms)
            yield _carry_out(state, tree, cycle.decisions(), batch)
            queues, has_moved = cycle.queues_with_heads, cycle.has_moved
            has_passed_over = has_passed_over or cycle.has_passed_over
        if not tree.should_retry:
            return


def _replan_if_due(tree: QuotaTree, has_passed_over: bool, now_ms: int) -> None:
    planned = tree.reservations
    before = planned.current
    is_wanted_now = has_passed_over and planned.is_outdated and tree.admitted <= _FEW_HOLDERS
    if is_wanted_now or now_ms >= planned.replan_at_ms:
        planned.current = reservations.plan(tree, now_ms)
        planned.is_outdated = False
        planned.replan_at_ms = now_ms + max(REPLAN_MS, tree.admitted // 2)
    elif not all(_still_waits(tree, each.job) for each in before):
        planned.current = [each for each in planned.current if _still_waits(tree, each.job)]
        planned.is_outdated = True
    if before and planned.current is not before and has_passed_over:
        # Those that the old ones held back may be free to go.
        tree.should_retry = True


def _still_waits(tree: QuotaTree, job: QuotaJob) -> bool:
    queue = tree.queues[job.queue]
    if queue.jobs.get(job.uid) is not job or job.staying or job.promised:
        return False
    # One with an open proposal has its place, and would only be held back by itself.
    return job.uid in queue.proposing or not queue.holds_back(Shape.of(job))


def _carry_out(
    state: State, tree: QuotaTree, decisions: Iterable[Decision], batch: Batch
) -> list[QuotaJob]:
    changed: list[QuotaJob] = []
    for decision in decisions:
        job = decision.job
        if not isinstance(decision, Admit):
            grants.keep_promise(tree, job, decision.slots, batch.now_ms)
            changed.append(job)
        elif question := decision.nomination.question:
            proposals.propose(state, tree, job, decision.nomination, question, batch)
        else:
            changed += grants.admit(tree, job, decision.nomination, batch.now_ms)
    return changed


def _commit(state: State, tree: QuotaTree, asked: Proposal, proof: Proof, now_ms: int) -> None:
    job, question = asked.job, asked.question
    queue, config = tree.queues[job.queue], tree.config_of(job)
    if job.evicted_to is not None:
        return
    nomination = None
    if proof.attempts >= job.least or (proof.attempts and job.slots):
        proved = _proved_victims(tree, asked, proof)
        nomination = confirm(job, config, question, proof.attempts, proved, now_ms)
    if nomination:
        state.answer_later(grants.admit(tree, job, nomination, now_ms, proof.until_ms))
        return

    if question.purpose == "borrow" and not proof.attempts and proof.until_ms is None:
        tree.proposals.refused[question.for_anyone()] = None
        return
    lacks_room = not (proof.attempts or proof.is_unschedulable or job.slots)
    if question.purpose == "preempt" and lacks_room:
        queue.lacking_room[job.uid] = job
        if asked.is_shortlist:
            # It asks again at once, now with all of its candidates.
            return
    retry_at_ms = earliest(asked.retry_at_ms, proof.until_ms)
    tree.proposals.refused[question] = retry_at_ms and max(retry_at_ms, now_ms + REPLAN_MS)


def _proved_victims(tree: QuotaTree, asked: Proposal, proof: Proof) -> list[Victim]:
    """Without those that have gone by themselves meanwhile. For a loan, all the lenders."""
    is_loan = asked.question.purpose == "borrow"
    named = {uid: [] for uid in asked.candidates} if is_loan else proof.victims
    victims = []
    for uid, indexes in named.items():
        queue = asked.candidates.get(uid)
        job = tree.queues[queue].jobs.get(uid) if queue else None
        if job is None:
            continue
        is_hurry = asked.question.purpose == "hurry"
        takeable = job.not_preempted - job.staying if is_hurry else job.staying
        slots = takeable if is_loan or job.least > 1 else min(takeable, len(indexes))
        if slots > 0:
            victims.append(Victim(job, tree.config_of(job), slots, indexes=tuple(indexes)))
    return victims
