"""A queue, a cohort, a flavor or an alias has changed."""

from klamm.runtime.core import Batch
from klamm.scheduler.state import State
from klamm_schemas.private.messages import Defined


def on_defined(state: State, change: Defined, batch: Batch) -> None:
    batch.put(*state.definitions.learn(change))
    for pool in state.pools.values():
        # A cohort's new parent can change the root of any queue.
        names = list(pool.queues) if change.kind == "cohort" else [change.name]
        for name in names:
            if name in pool.queues:
                state.changing_pool(pool.name).changing_queue(name).define(state.definitions)
