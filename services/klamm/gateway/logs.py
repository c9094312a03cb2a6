"""Fetches an attempt's output from the `logs` topic, by the offsets that the view has recorded."""

import asyncio
from bisect import bisect_left

from aiokafka.errors import OffsetOutOfRangeError

from klamm.runtime.kafka.clients import DEADLINE_S, Clients
from klamm.runtime.kafka.reading import follow
from klamm.view.store import Store
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import REPLAY_STEP, LogChunk
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.status import AttemptStatus, LogPage
from klamm_schemas.topics import LOGS, partition_of

_CHUNKS_PER_PAGE = 1000
_PAGES_AT_ONCE = 8
"""Each takes a consumer and a few megabytes while it is fetched."""
_GAP = "\n[klamm: some output was lost in an outage]\n"
_AGAIN = "\n[klamm: its executor restarted, so the log starts again]\n"


class LogReader:
    def __init__(self, clients: Clients, partitions: int, store: Store) -> None:
        self._clients = clients
        self._partitions = partitions
        self._store = store
        self._turns = asyncio.Semaphore(_PAGES_AT_ONCE)

    async def page(self, job: JobRecord, attempt: AttemptStatus, start: int) -> LogPage:
        # From one before, to see whether the first chunk repeats the last of the previous page.
        before = min(start, 1)
        found = await self._store.log_offsets(job, attempt, start - before, _CHUNKS_PER_PAGE)
        offsets = dict(found[before:])
        for seq, _ in found[:before]:
            offsets.pop(seq, None)
        texts = await self._fetch(job.job_id, sorted(offsets.values())) if offsets else {}
        parts: list[str] = []
        expected_seq = 0
        if before and found:
            previous_seq, _ = found[0]
            expected_seq = previous_seq + 1
        for seq, offset in offsets.items():
            is_replay = seq > 0 and seq % REPLAY_STEP == 0
            if is_replay:
                # What this page holds so far will come again. An earlier page cannot be taken back.
                parts = [_AGAIN] if start else []
            elif seq != expected_seq:
                parts.append(_GAP)
            parts.append(texts.get(offset, ""))
            expected_seq = seq + 1
        return LogPage(
            index=attempt.index,
            number=attempt.number,
            text="".join(parts),
            next=start + len(found[before:]),
            more=len(found) == _CHUNKS_PER_PAGE,
            ended=attempt.ended_at is not None,
        )

    async def _fetch(self, job_id: str, offsets: list[int]) -> dict[int, str]:
        tp = self._clients.topic_partition(LOGS.name, partition_of(job_id, self._partitions))
        texts: dict[int, str] = {}
        wanted = set(offsets)
        async with self._turns, self._clients.consumer(fetch_max_wait_ms=0) as consumer:
            follow(consumer, {tp: offsets[0]})
            while offsets:
                consumer.seek(tp, offsets[0])
                try:
                    async with asyncio.timeout(DEADLINE_S):
                        records = (await consumer.getmany(timeout_ms=2000 * DEADLINE_S))[tp]
                    reached = records[-1].offset + 1
                except OffsetOutOfRangeError:
                    texts[offsets[0]] = "[klamm: the start of this log has expired]\n"
                    start = (await consumer.beginning_offsets([tp]))[tp]
                    records, reached = [], max(start, offsets[0] + 1)
                for record in records:
                    if record.offset in wanted:
                        texts[record.offset] = decode(LogChunk, record.value).text
                offsets = offsets[bisect_left(offsets, reached) :]
        return texts
