"""How lag is measured and told."""

import asyncio
import logging
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import OffsetAndMetadata, TopicPartition

from klamm.client.lag import LagNotice
from klamm.runtime.kafka.clients import BROKER_ERRORS
from klamm.runtime.kafka.lag import Lag, LagMeter, backlog_of, committed
from klamm.runtime.kafka.reading import OffsetRange
from klamm.view.cursor import Cursor

INBOX = TopicPartition("inbox", 0)


def measure(meter, now, end, committed, start=0):
    found, offsets = {INBOX: OffsetRange(start, end)}, {INBOX: OffsetAndMetadata(committed, "")}
    return meter.measure(now, found, offsets)


def test_the_lag_is_the_wait_of_the_oldest_record_that_is_left():
    meter = LagMeter()
    assert measure(meter, 0, end=5, committed=5) == Lag(0, 0)
    assert measure(meter, 100, end=8, committed=5) == Lag(3, 0)
    assert measure(meter, 110, end=9, committed=7) == Lag(2, 10)
    assert measure(meter, 130, end=9, committed=8) == Lag(1, 20)
    assert measure(meter, 140, end=9, committed=9) == Lag(0, 0)


def test_a_service_that_is_stuck_for_long_keeps_its_whole_lag():
    meter = LagMeter()
    lags = [measure(meter, now, end=1 + now, committed=-1) for now in range(5000)]
    assert lags[-1] == Lag(5000, 4999)


def test_records_that_are_gone_are_not_waited_for():
    expired, restored = LagMeter(), LagMeter()
    for meter in (expired, restored):
        measure(meter, 0, end=50, committed=10)
    assert measure(expired, 60, start=50, end=50, committed=10) == Lag(0, 0)
    assert measure(restored, 60, end=4, committed=4) == Lag(0, 0)


def test_the_empty_answer_of_a_coordinator_that_loads_is_an_error_to_try_again():
    admin = Mock(list_consumer_group_offsets=AsyncMock(return_value={}))
    with pytest.raises(BROKER_ERRORS, match="no offsets"):
        asyncio.run(committed(Mock(), admin, "deduper", [INBOX]))


def test_a_partitions_backlog_counts_once_and_is_unknown_without_a_note():
    notes = {("inbox", 0): "backlog=3", ("commands", 0): "backlog=3", ("commands", 1): "backlog=4"}
    offsets = {TopicPartition(*tp): OffsetAndMetadata(0, note) for tp, note in notes.items()}
    assert backlog_of(offsets) == 7
    assert backlog_of({INBOX: OffsetAndMetadata(0, "")}) is None


def test_under_a_projector_of_the_release_the_view_is_as_old_as_its_last_write():
    fields = {b"owner": b"a", b"counted_by": b"a", b"saved_at_ms": b"900", b"current_at_ms": b"100"}
    assert Cursor.of(fields).lag_ms(1000) == 900
    assert Cursor.of(fields | {b"owner": b"released"}).lag_ms(1000) == 100


def test_the_client_warns_once_and_keeps_the_latest_lag(caplog):
    notice = LagNotice()
    with caplog.at_level(logging.WARNING):
        notice.read({})
        notice.read({"klamm-lag": "admission=14, projector=6"})
        notice.read({"klamm-lag": "admission=15, junk"})
    (warning,) = caplog.messages
    assert "admission is 14 s behind, projector is 6 s behind" in warning
    assert notice.seconds == {"admission": 15}
