"""Stores the past use that has changed, and tells admission what each budget's queue spends."""

from msgspec.structs import replace

from klamm.model.definitions import Definitions
from klamm.runtime.core import ADMISSION, Batch
from klamm.scheduler.state.past_use import PastUse
from klamm.scheduler.state.past_uses import PastUses
from klamm_schemas.private.past_use import PAST_USE_KEY


def publish(past_uses: PastUses, definitions: Definitions, batch: Batch) -> None:
    for name, past_use in past_uses.changed.items():
        root = definitions.root_of(definitions.queues[name]) if past_use.budget else None
        _tell_admission(past_use, root, batch)
        key = f"{PAST_USE_KEY}{past_use.record.pool}/{name}"
        if past_use.budget or past_use.half_life_ms:
            batch.put(key, past_use.record)
        else:
            del past_uses.by_queue[name]
            batch.delete(key)
    past_uses.changed.clear()


def _tell_admission(past_use: PastUse, root: str | None, batch: Batch) -> None:
    told_root, past_use.record.told_root = past_use.record.told_root, root
    if told_root is not None and told_root != root:
        withdrawal = replace(past_use.spending(told_root), spent={}, held_milli={})
        batch.send(ADMISSION, told_root, withdrawal)
    if root is not None:
        batch.send(ADMISSION, root, past_use.spending(root))
