import json
from random import Random

import pytest

from klamm.runtime.core import ADMISSION, Batch, Clock, PartitionId
from klamm.runtime.errors import GapError
from klamm.runtime.memory import MemoryRecord
from klamm.runtime.partition import Partition
from klamm_schemas.codec import FormatError
from klamm_schemas.private.messages import Forget

INBOX = ADMISSION.inbox.name


class Recorder:
    def __init__(self, partition):
        self.uids = []

    def restore(self, records):
        pass

    def step(self, messages, intake, clock):
        self.uids += [message.uid for message in messages]
        return Batch(clock.now_ms)


def partition(stored=None):
    return Partition(ADMISSION, Recorder, PartitionId(0, 1, Random(0)), stored or {})


def envelopes(sender, *uids):
    batch = Batch(0)
    for uid in uids:
        batch.send(ADMISSION, 0, Forget(uid))
    return [value for _, value in sender.seal(batch)[INBOX, 0]]


def deliver(receiver, values):
    records = [MemoryRecord(offset, None, value) for offset, value in enumerate(values)]
    return receiver.seal(receiver.step({INBOX: records}, Clock(0, 0, 0)))


def test_a_repeat_is_dropped_even_after_a_restore():
    sender = partition()
    first, second = envelopes(sender, "a"), envelopes(sender, "b")
    state = deliver(partition(), first)[ADMISSION.state.name, 0]
    restored = partition({key.decode(): value for key, value in state})
    deliver(restored, first + second + second)
    assert restored.core.uids == ["b"]


def test_a_gap_is_never_skipped_in_silence():
    sender = partition()
    envelopes(sender, "missing")
    with pytest.raises(GapError, match="lacks envelopes 1 to 1 of admission/0"):
        deliver(partition(), envelopes(sender, "b"))


def test_many_messages_are_split_into_envelopes_in_order():
    uids, receiver = [f"{number:01000d}" for number in range(1000)], partition()
    values = envelopes(partition(), *uids)
    deliver(receiver, values)
    assert receiver.core.uids == uids
    assert max(map(len, values)) < 300_000


def test_junk_becomes_a_dead_letter_but_a_newer_envelope_stops_the_partition():
    ((_, letter),) = deliver(partition(), [b"junk"])["dead-letters", 0]
    assert json.loads(letter)["value"] == "junk"
    with pytest.raises(FormatError, match="upgrade Klamm"):
        deliver(partition(), [b'{"version": 2, "sender": "x/0", "seq": 1}'])
