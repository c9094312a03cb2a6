"""Fetches an attempt's output from the `logs` topic, by the offsets that the view has recorded."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from aiokafka.errors import OffsetOutOfRangeError

from klamm.runtime.kafka.clients import DEADLINE_S, Clients
from klamm.runtime.kafka.reading import follow
from klamm.view.store import Store
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import REPLAY_STEP, LogChunk
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.status import AttemptStatus, LogPage, LogStream
from klamm_schemas.topics import LOGS, partition_of

_CHUNKS_PER_PAGE = 1000
_ATTEMPTS_AT_ONCE = 50
_PAGES_AT_ONCE = 8
"""Each takes a consumer and a few megabytes while it is fetched."""
_GAP = "\n[klamm: some output was lost in an outage]\n"
_AGAIN = "\n[klamm: its executor restarted, so the log starts again with what its node has kept]\n"
_ROTATED = (
    "\n[klamm: the log was rotated while no executor read it, so output may be missing here]\n"
)
_NOTICE = re.compile(r"\n\[klamm: [^\n]{1,200}\]\n")


class _Place(NamedTuple):
    """Where the chunks of one page are."""

    attempt: AttemptStatus
    start: int
    expected_seq: int
    offsets: dict[int, int]
    """By seq."""
    following: int
    more: bool


class LogReader:
    def __init__(self, clients: Clients, partitions: int, store: Store) -> None:
        self._clients = clients
        self._partitions = partitions
        self._store = store
        self._turns = asyncio.Semaphore(_PAGES_AT_ONCE)

    async def pages(
        self, job: JobRecord, starts: Sequence[tuple[AttemptStatus, int]], stream: LogStream | None
    ) -> list[LogPage]:
        """A page for each attempt from its start on, all in one pass over the topic.

        It stops once the pages together are as large as one may be, so only the last has `more`.
        """
        places = await self._places(job, starts)
        offsets = sorted(offset for place in places for offset in place.offsets.values())
        texts = await self._fetch(job.job_id, offsets, stream) if offsets else {}
        return [_page(place, texts) for place in places]

    async def _places(
        self, job: JobRecord, starts: Sequence[tuple[AttemptStatus, int]]
    ) -> list[_Place]:
        places: list[_Place] = []
        chunks = 0
        for first in range(0, len(starts), _ATTEMPTS_AT_ONCE):
            group = starts[first : first + _ATTEMPTS_AT_ONCE]
            # From one before, to see whether the first chunk repeats the last of the previous page.
            earlier = [(attempt, max(0, start - 1)) for attempt, start in group]
            lists = await self._store.log_offsets(job, earlier, _CHUNKS_PER_PAGE)
            for (attempt, start), found in zip(group, lists, strict=True):
                places.append(_place(attempt, start, found))
                chunks += len(found)
                if chunks >= _CHUNKS_PER_PAGE:
                    return places
        return places

    async def _fetch(
        self, job_id: str, offsets: list[int], stream: LogStream | None
    ) -> dict[int, str]:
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
                        texts[record.offset] = text_of(decode(LogChunk, record.value), stream)
                offsets = offsets[bisect_left(offsets, reached) :]
        return texts


def text_of(chunk: LogChunk, stream: LogStream | None) -> str:
    if stream is None:
        return chunk.text
    cuts = (0, *accumulate(chunk.runs[:-1]), len(chunk.text))
    parts = []
    for number, (first, end) in enumerate(pairwise(cuts)):
        if (number % 2 == 0) == (chunk.stream == stream):
            parts.append(chunk.text[first:end])
        elif stream == "stdout":
            # The executor says on stderr that output was left out, which is true of both streams.
            parts += _NOTICE.findall(chunk.text, first, end)
    return "".join(parts)


def _place(attempt: AttemptStatus, start: int, found: list[tuple[int, int]]) -> _Place:
    """Past the start of a log, `found` begins with the chunk before `start`."""
    before = min(start, 1)
    offsets, expected_seq = dict(found[before:]), 0
    for seq, _ in found[:before]:
        offsets.pop(seq, None)
        expected_seq = seq + 1
    following, more = start + len(found[before:]), len(found) == _CHUNKS_PER_PAGE
    return _Place(attempt, start, expected_seq, offsets, following, more)


def _page(place: _Place, texts: Mapping[int, str]) -> LogPage:
    # Each executor that adopts a container reads its log again.
    readings: list[list[str]] = [[]]
    expected_seq = place.expected_seq
    for seq, offset in place.offsets.items():
        if seq > 0 and seq % REPLAY_STEP == 0:
            readings.append([])
        elif seq != expected_seq:
            readings[-1].append(_GAP)
        readings[-1].append(texts.get(offset, ""))
        expected_seq = seq + 1
    ended = place.attempt.ended_at is not None
    whole = list(map("".join, readings))
    # An earlier page cannot be taken back.
    text = _AGAIN.join(whole) if place.start else _without_repeats(whole, ended and not place.more)
    return LogPage(
        index=place.attempt.index,
        number=place.attempt.number,
        text=text,
        next=place.following,
        more=place.more,
        ended=ended,
    )


def _without_repeats(readings: list[str], is_complete: bool) -> str:
    """A reading replaces the one before it only if it has all that that one had."""
    text, latest = "", readings[0]
    for number, reading in enumerate(readings[1:], 2):
        # Up to a notice, after which no two readings are alike.
        before, after = (each.partition("\n[klamm: ")[0] for each in (latest, reading))
        is_a_start, is_last = before.startswith(after), number == len(readings)
        if after.startswith(before):
            latest = reading
        elif is_last or not is_a_start:
            text += latest + (_AGAIN if is_a_start and not is_complete else _ROTATED)
            latest = reading
    return text + latest
