"""Tells the view what each node holds."""

from klamm.runtime.core import Batch
from klamm.scheduler.state.loads import Loads
from klamm_schemas.private.records import NodeLoad
from klamm_schemas.topics import CATALOG

_MOST_RESOURCES = 256
"""Strays can name any number between them, and the record must fit in a topic."""


def publish(loads: Loads, batch: Batch) -> int | None:
    # These go at once, since nothing would remember them after a crash.
    for key in loads.emptied:
        batch.publish(CATALOG, key, None)
    loads.emptied.clear()

    for key in loads.changed.take(batch.now_ms):
        if load := loads.by_key.get(key):
            load.is_published = True
            used = sorted((name, milli) for name, milli in load.used_milli.items() if milli > 0)
            shown = tuple(used[:_MOST_RESOURCES])
            batch.publish(CATALOG, key, NodeLoad(attempts=load.attempts, used_milli=shown))
    return loads.changed.due_ms
