"""Definitions or nodes have changed, or the deduper is about to move queues to another root."""

from klamm.admission.handlers import evictions, proposals
from klamm.admission.policy.reasons import why_waiting
from klamm.admission.state import State
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QuotaQueue, QuotaTree
from klamm.runtime.core import DEDUPER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import (
    NODE_KINDS_KEY,
    RETIREMENT_KEY,
    USE_KEY,
    NodeKindsRecord,
    Retirement,
)
from klamm_schemas.topics import CATALOG


def on_defined(state: State, change: m.Defined, batch: Batch) -> None:
    batch.put(*state.definitions.learn(change))
    state.are_trees_outdated = True
    if state.trees.retired:
        state.trees.retired.clear()
        batch.delete(RETIREMENT_KEY)
        if change.kind == "queue" and change.definition is None:
            batch.publish(CATALOG, USE_KEY + change.name, None)


def on_retire(state: State, retire: m.Retire, batch: Batch) -> None:
    jobs = sum(len(state.trees.queue(name).jobs) for name in retire.queues)
    if not jobs:
        state.trees.retired = set(retire.queues)
        state.are_trees_outdated = True
        batch.put(RETIREMENT_KEY, Retirement(queues=retire.queues))
    batch.send(DEDUPER, 0, m.RetireAnswer(jobs))


def on_node_kinds(state: State, kinds: m.NodeKinds, batch: Batch) -> None:
    state.trees.node_kinds[kinds.pool] = kinds
    batch.put(NODE_KINDS_KEY + kinds.pool, NodeKindsRecord(kinds=kinds))
    for tree in state.trees.by_root.values():
        # The scheduler may have been restored, and so have forgotten what it was asked.
        if proposals.forget_pool(tree, kinds.pool) or tree.waiting:
            state.retry(tree)


def rebuild_trees(state: State) -> None:
    """Build anew each tree whose definitions have changed, and tell the jobs that it affects."""
    state.are_trees_outdated = False
    outdated = state.trees.take_outdated()
    queues = {
        queue.name: state.trees.queue(queue.name)
        for members in outdated.values()
        for queue in members
    }
    for root in outdated:
        state.tree_timers.set(root, None)
        state.changed_trees.pop(root, None)
        if old := state.trees.remove(root):
            queues |= old.queues
            for uid in list(old.proposals.open):
                proposals.close(old, uid)
            _take_back_promises(state, old)

    reasons_before = {name: _reasons(queue) for name, queue in queues.items()}
    for queue in queues.values():
        queue.configure(None)
    for root, members in outdated.items():
        if members:
            tree = state.changed_trees[root] = state.trees.build(root, members)
            state.answer_later(evictions.enforce_definitions(tree))
    for name, queue in queues.items():
        state.changed_queues.add(name)
        if name in state.budgets or (queue.config and queue.config.definition.budget):
            state.budget_timers.set(name, 0)
        for shape, reason in _reasons(queue).items():
            if reason != reasons_before[name].get(shape):
                state.answer_later(queue.jobs[rank.uid] for rank in queue.lines[shape])


def enforce_on_overtaken_queues(state: State) -> None:
    """Their new jobs are treated as those that were admitted before the change."""
    configs = (state.trees.queue(name).config for name in sorted(state.overtaken_queues))
    for tree in dict.fromkeys(config.tree for config in configs if config):
        state.answer_later(evictions.enforce_definitions(tree))
    state.overtaken_queues.clear()


def _take_back_promises(state: State, tree: QuotaTree) -> None:
    """They may no longer fit. Those that do are made again in the next cycle."""
    promised = list(tree.promised.values())
    for job in promised:
        with tree.changing(job):
            job.promised = 0
    state.answer_later(promised)


def _reasons(queue: QuotaQueue) -> dict[Shape, m.Wait]:
    """Why the jobs that have no slots wait."""
    return {shape: why_waiting(shape, queue) for shape in queue.lines if shape.held is None}
