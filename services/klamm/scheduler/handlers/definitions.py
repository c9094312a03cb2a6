"""A queue or another definition has changed."""

from klamm.runtime.core import Batch
from klamm.scheduler.state import State
from klamm_schemas.private.messages import Defined


def on_defined(state: State, change: Defined, batch: Batch) -> None:
    batch.put(*state.definitions.learn(change))
    for pool in state.pools.values():
        counted = pool.past_uses.by_queue
        # A cohort's new parent can change the root of any queue.
        names = [*pool.queues, *counted] if change.kind == "cohort" else [change.name]
        for name in dict.fromkeys(names):
            if name in pool.queues:
                pool.changing_queue(name).define(state.definitions)
            if name in pool.queues or name in counted:
                state.changing_pool(pool.name).past_uses.redefine(name, batch.now_ms)
                pool.shares.invalidate()
