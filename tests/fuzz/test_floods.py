"""Seeded bad records among floods, through the real cores, which crash now and then."""

import json
from collections import Counter
from random import Random

import pytest

from klamm.deduper.intake import BadCommand, read_record
from klamm.local.cores import cores
from klamm.runtime.core import DEDUPER, SERVICES, Clock
from klamm.runtime.memory import MemoryBus
from klamm_schemas.topics import COMMANDS, DEAD_LETTERS, EVENTS, JOB_EXISTENCE
from tests.fuzz.targets import SAMPLES, command
from tests.fuzz.test_parsers import mutated
from tests.simulation.seeds import SEEDS

FLOOD = 700
ODD_VALUES = [
    *(b"[" * depth + b"]" * depth for depth in (1, 31, 33, 100_000)),
    *(b'{"a":' * depth + b"1" + b"}" * depth for depth in (1, 33, *range(900, 1000, 9))),
    *(b"null", b"true", b"1.10", b"1e999", b"NaN", b"9" * 5000, b'""', b'"\\ud800"', b'"\xff"') * 5,
]
PLACES = [
    b'{"job":{"id":%s}}',
    b'{"job":%s}',
    b'{"id":%s}',
    b"%s",
    b'{"type":"cancel","id":"a","other":%s}',
    b'{"type":"submit","job":{"id":%s,"command":"x"}}',
    b'{"type":"submit","job":{"id":"b","command":"x","queue":%s}}',
    b'{"job":{"metadata":%s}}',
    b'{"job":{"metadata":{"name":"a","namespace":%s}}}',
    b'{"job":{"metadata":{"labels":{"kueue.x-k8s.io/queue-name":%s}}}}',
]


def odd_record(random):
    key = random.choice([None, None, None, b"", b"a", b"flood-1", b"\xff" * 2000])
    if random.random() < 0.5:
        return key, random.choice(PLACES) % random.choice(ODD_VALUES)
    return key, random.choice([None, *[mutated(random.choice(SAMPLES[command]), random)] * 20])


def valid_record(random, job_id):
    job = {"id": job_id, "command": "x", "queue": random.choice(["red", "blue"])}
    key = random.choice([None, job_id.encode()])
    return key, json.dumps({"type": "submit", "job": job}).encode()


@pytest.mark.parametrize("seed", range(max(1, SEEDS // 3)))
def test_each_bad_record_of_a_flood_is_one_dead_letter_and_each_job_is_accepted(seed):
    random, ids = Random(seed), [f"flood-{number}" for number in range(FLOOD)]
    records = [valid_record(random, job_id) for job_id in ids]
    records += (odd_record(random) for _ in range(FLOOD))
    random.shuffle(records)
    # At one or two depths, a reading fails or not by how deep the reader's own stack is.
    place = PLACES[seed % len(PLACES)]
    records += ((None, place % (b"[" * depth + b"]" * depth)) for depth in range(1000, 850, -1))
    bus, events, letters = MemoryBus(cores(), Random(seed), partitions=2), [], []
    bus.listen(EVENTS, lambda _, value: events.append(json.loads(value)))
    bus.listen(DEAD_LETTERS, lambda _, value: letters.append(json.loads(value)))
    bus.append({(COMMANDS.name, 0): records})
    for service in SERVICES:
        bus.append({(service.inbox.name, 0): [odd_record(random) for _ in range(10)]})

    clock = Clock(10**6, 0, 0)
    bus.step(bus.partitions[DEDUPER, 0], clock, most=len(records) - random.randrange(40))
    assert any(key.startswith("~backlog") for key in bus.stored[JOB_EXISTENCE.name, 0])
    if random.random() < 0.5:
        bus.restore(DEDUPER, 0)
    while bus.step_all(clock):
        if random.random() < 0.3:
            bus.restore(random.choice(SERVICES), 0)

    accepted = Counter(event["job_id"] for event in events if event["type"] == "accepted")
    assert [accepted[job_id] for job_id in ids] == [1] * FLOOD
    bad = [n for n, (_, value) in enumerate(records) if isinstance(read_record(value), BadCommand)]
    assert sorted(x["offset"] for x in letters if x["topic"] == COMMANDS.name) == bad
    assert len(letters) == len(bad) + 10 * len(SERVICES)
    assert not any(key.startswith("~backlog") for key in bus.stored[JOB_EXISTENCE.name, 0])
