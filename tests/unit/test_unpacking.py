"""What a consumer holds at once of records that were compressed."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from klamm.deduper.intake import read_record
from klamm.runtime.kafka import unpacking
from klamm.runtime.kafka.lenient import LenientRecords
from klamm.runtime.kafka.portions import Portions
from klamm.runtime.memory import MemoryRecord

MIB = 1024 * 1024
CODECS = pytest.mark.parametrize("codec", [1, 2, 3, 4], ids=["gzip", "snappy", "lz4", "zstd"])


def packed(codec, *values):
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, 0, 100 * MIB)
    for offset, value in enumerate(values):
        builder.append(offset, 0, None, value, [])
    return bytes(builder.build())


def fetch(*batches):
    records, values = LenientRecords(b"".join(batches)), []
    while records.has_next():
        values += (record.value for record in records.next_batch())
    return values


@CODECS
def test_a_fetch_stops_unpacking_once_it_holds_enough(codec):
    value = b"x" * 3 * MIB
    assert fetch(*[packed(codec, value)] * 50) == [value] * 3


@CODECS
def test_each_record_of_a_batch_past_the_limit_is_refused_unread(codec, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BATCH_BYTES", MIB)
    first, *unread = fetch(packed(codec, b"x" * 1000), packed(codec, b"x" * MIB, b"{}"))
    assert first == b"x" * 1000
    assert ["batch unpacks to more" in read_record(value).cause for value in unread] == [True] * 2


def test_a_huge_record_is_traced_to_its_sender_by_its_start():
    bad = read_record(b'{"request_id":"r","job":{"id":"a","command":"%s"}}' % (b"x" * 20 * MIB))
    assert (bad.job_id, bad.request_id, "too large" in bad.cause) == ("a", "r", True)


def test_a_position_never_passes_a_record_that_is_still_to_be_handed_out():
    fetches = [{"tp": [MemoryRecord(2 * number, None, b"x" * MIB) for number in range(9)]}]

    async def getmany(**options):
        return fetches.pop()

    async def position(tp):
        return 20

    async def steps():
        portions = Portions(SimpleNamespace(getmany=getmany, position=position))
        return [(len((await portions.take(0))["tp"]), await portions.position("tp")) for _ in "abc"]

    assert asyncio.run(steps()) == [(4, 8), (4, 16), (1, 20)]
