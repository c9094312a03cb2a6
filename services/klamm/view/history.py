"""A queue's use and share over the last hour."""

from collections import Counter
from collections.abc import Callable, Iterable

from klamm.view.store import Store
from klamm_schemas.codec import decode
from klamm_schemas.durations import format_instant
from klamm_schemas.private.records import SHARE_KEY, USE_KEY, QueueShare, QueueUse
from klamm_schemas.queue import Queue
from klamm_schemas.status import QueueHistory, Sample

SPAN_MS = 3_600_000
STEP_MS = 5000


async def history_of(store: Store, queue: Queue, pools: Iterable[str], now_ms: int) -> QueueHistory:
    async def samples(key: str, read: Callable[[bytes], dict[str, float]]) -> list[Sample]:
        start_ms = now_ms - SPAN_MS
        # Of the values from before the start, the last one holds there.
        values = {max(at_ms, start_ms): value for at_ms, value in await store.history(key)}
        return [
            Sample(time=format_instant(at_ms), values=read(value) if value else {})
            for at_ms, value in values.items()
        ]

    nominal: Counter[str] = Counter()
    for (_, resource), quota in queue.quotas().items():
        nominal[resource] += int(quota.nominal * 1000)
    return QueueHistory(
        now=format_instant(now_ms),
        nominal=_whole(nominal),
        used=await samples(USE_KEY + queue.name, _used),
        shares={pool: await samples(f"{SHARE_KEY}{pool}/{queue.name}", _share) for pool in pools},
    )


def _used(value: bytes) -> dict[str, float]:
    used: Counter[str] = Counter()
    for _, resource, milli in decode(QueueUse, value).used_milli:
        used[resource] += milli
    return _whole(used)


def _share(value: bytes) -> dict[str, float]:
    return {"share": decode(QueueShare, value).share}


def _whole(milli: Counter[str]) -> dict[str, float]:
    return {resource: amount / 1000 for resource, amount in milli.items()}
