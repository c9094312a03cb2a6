"""Tells the view what each queue uses."""

from collections import Counter

from msgspec.structs import replace

from klamm.admission.state import State
from klamm.admission.state.queues import QueueConfig, QuotaQueue
from klamm.model.quota import QuotaKey
from klamm.runtime.core import Batch
from klamm_schemas.private.records import USE_KEY, QueueUse
from klamm_schemas.topics import CATALOG


def publish(state: State, batch: Batch) -> int | None:
    """Returns when to call it again, or None if it has nothing in hand."""
    for name in state.changed_queues.take(batch.now_ms):
        queue = state.trees.queue(name)
        if queue.config:
            use = _use_of(queue, queue.config)
            if budget := state.budgets.get(name):
                use = replace(use, spendings=tuple(budget.spendings.values()))
            batch.publish(CATALOG, USE_KEY + name, use)
    return state.changed_queues.due_ms


def _use_of(queue: QuotaQueue, config: QueueConfig) -> QueueUse:
    used: Counter[QuotaKey] = Counter()
    for (resources_milli, flavors), slots in queue.slots.items():
        charge = config.nominal.charge(resources_milli, flavors)
        for key, amount in charge:
            used[key] += amount * slots
        limited = {resource for (_, resource), _ in charge}
        for resource, amount in resources_milli:
            if resource not in limited:
                used["", resource] += amount * slots
    return QueueUse(
        queue=queue.name,
        admitted_jobs=len(queue.holders),
        waiting_jobs=len(queue.jobs) - len(queue.holders),
        used_milli=tuple((*key, amount) for key, amount in sorted(used.items())),
    )
