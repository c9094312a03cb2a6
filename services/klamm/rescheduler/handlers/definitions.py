"""A definition has changed, and the jobs that it affects must follow."""

from klamm.model.routes import route_of
from klamm.rescheduler.policy.timers import AT_ONCE
from klamm.rescheduler.state import State
from klamm.runtime.core import Batch
from klamm_schemas.private.messages import Defined


def on_defined(state: State, change: Defined, batch: Batch) -> None:
    known = state.definitions
    batch.put(*known.learn(change))
    if change.kind == "priority_class":
        for job in state.jobs.awake.values():
            if job.record.awaited_class == change.name and not job.is_finished:
                state.jobs.set_timer(job.record.uid, AT_ONCE)
        return
    if change.kind == "alias":
        affected = [name for name in state.jobs.queues() if name not in known.queues]
    elif change.kind == "queue":
        affected = _update_routes(state, [change.name])
    else:
        affected = _update_routes(state, list(known.queues))
    # Through the timers, which spread a queue of any length over many steps.
    for name in affected:
        for uid in state.jobs.unfinished(name):
            state.jobs.set_timer(uid, AT_ONCE)


def _update_routes(state: State, queues: list[str]) -> list[str]:
    """Returns the queues whose route has changed."""
    changed = []
    for name in queues:
        old = state.routes.pop(name, None)
        if name in state.definitions.queues:
            state.routes[name] = route_of(name, state.definitions)
        if state.routes.get(name) != old:
            changed.append(name)
    return changed
