"""Asks the scheduler whether a job would start, and takes in what it says of its nodes."""

from klamm.admission.policy.nomination import Mode, Nomination
from klamm.admission.policy.preemption import take
from klamm.admission.state import State
from klamm.admission.state.proposals import Proposal, Question
from klamm.admission.state.queues import QueueConfig, QuotaTree
from klamm.model.what_if import WhatIf
from klamm.runtime.core import SCHEDULER, Batch
from klamm_schemas.private.proposals import (
    AskWhoWaits,
    PoolChanged,
    Proof,
    Propose,
    WaitingForNodes,
)
from klamm_schemas.private.records import QuotaJob


def on_proof(state: State, proof: Proof, batch: Batch) -> None:
    """It is committed once all of the step's releases and definitions are in."""
    state.proofs.append(proof)


def on_pool_changed(state: State, change: PoolChanged, batch: Batch) -> None:
    for tree in state.trees.by_root.values():
        if tree.proposals.forget_refusals(change.pool):
            state.retry(tree)


def on_waiting_for_nodes(state: State, news: WaitingForNodes, batch: Batch) -> None:
    queue = state.trees.queue(news.queue)
    queue.waiting_for_nodes.pop(news.pool, None)
    if news.pending:
        queue.waiting_for_nodes[news.pool] = news.pending
    if queue.config is None:
        return
    tree = queue.config.tree
    if queue.waiting_for_nodes:
        tree.short_of_nodes[queue.name] = queue
    else:
        tree.short_of_nodes.pop(queue.name, None)
    if news.pending:
        state.retry(tree)


def ask_who_waits(state: State, batch: Batch) -> None:
    for pool in state.pools_to_ask:
        batch.send(SCHEDULER, pool, AskWhoWaits(pool=pool))
    state.pools_to_ask.clear()


def propose(
    state: State,
    tree: QuotaTree,
    job: QuotaJob,
    nomination: Nomination,
    question: Question,
    batch: Batch,
) -> None:
    queue, config = tree.queues[job.queue], tree.config_of(job)
    offered = nomination.offer() if nomination.offer else None
    uids = offered.permitted if offered else [lender.job.uid for lender in nomination.victims]
    candidates = {uid: state.jobs[uid].queue for uid in uids}
    earmarks = WhatIf()
    # A job that hurries has its promise in the planned usage already.
    if nomination.mode != Mode.HURRIES:
        earmarks.add(tree.planned.add, config.account, nomination.choice.charge, nomination.slots)
        for victim in nomination.victims:
            take(victim, victim.slots, tree.planned, earmarks)
            if not victim.is_promise:
                earmarks.add(tree.proposals.earmark, victim.job.uid, victim.slots)
        _withhold_surplus(config, nomination, earmarks)
    is_shortlist = offered is not None and offered.is_shortlist
    tree.proposals.open[job.uid] = Proposal(
        job, question, candidates, earmarks, tree.wake_at_ms, is_shortlist
    )
    with tree.changing(job):
        queue.proposing.add(job.uid)

    _, with_flavors = config.route.destination(job.needs_to_start, question.flavors)
    proposal = Propose(
        partition=state.partition,
        uid=job.uid,
        job_id=job.job_id,
        epoch=job.epoch,
        queue=job.queue,
        priority=job.priority,
        arrival=job.arrival,
        pool=question.pool,
        flavors=question.flavors,
        needs=with_flavors or job.needs_to_start,
        attempts=nomination.slots,
        expected_ms=job.expected_ms,
        runtime_ms=job.runtime_ms,
        victims=offered,
        lenders=tuple(candidates) if nomination.mode == Mode.BORROWS else (),
    )
    batch.send(SCHEDULER, question.pool, proposal)


def _withhold_surplus(config: QueueConfig, nomination: Nomination, earmarks: WhatIf) -> None:
    """The victims may stay after all, so nobody may count on what they would free beyond need."""
    planned = config.tree.planned
    wanted = dict(nomination.choice.charge)
    for victim in nomination.victims:
        for key, amount in victim.config.charge(victim.job):
            surplus = amount * victim.slots
            if key in wanted:
                surplus = min(surplus, planned.available(config.account, key))
            if surplus > 0:
                earmarks.add(planned.add, victim.config.account, ((key, surplus),), 1)


def close(tree: QuotaTree, uid: str) -> Proposal:
    """The job stands in its line again, and nothing is counted on for it."""
    proposal = tree.proposals.open.pop(uid)
    proposal.earmarks.roll_back()
    with tree.changing(proposal.job):
        tree.queues[proposal.job.queue].proposing.remove(uid)
    return proposal


def forget_pool(tree: QuotaTree, pool: str) -> bool:
    """Forget what its scheduler was asked, and has refused. Returns whether there was any."""
    unanswered = [uid for uid, each in tree.proposals.open.items() if each.question.pool == pool]
    for uid in unanswered:
        close(tree, uid)
    return tree.proposals.forget_refusals(pool) or bool(unanswered)
