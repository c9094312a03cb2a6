"""A flood of commands, through the real cores on the in-memory bus."""

import json
from random import Random

import pytest

from klamm.deduper import backlog, intake
from klamm.local.cores import cores
from klamm.runtime.core import DEDUPER, RESCHEDULER, Clock
from klamm.runtime.memory import MemoryBus
from klamm_schemas.codec import encode
from klamm_schemas.private.records import Bundle, WaitingCommand
from klamm_schemas.topics import COMMANDS, DEAD_LETTERS, EVENTS, JOB_EXISTENCE

FLOOD = 2000
DEEP = [b'{"job":{"id":%s}}' % (b"[" * depth + b"]" * depth) for depth in range(999, 850, -1)]


class Flooded:
    def __init__(self):
        self.bus = MemoryBus(cores(dependency_grace_ms=2000), Random(0))
        self.now_ms, self.events = 10**6, []
        self.bus.listen(EVENTS, lambda _, value: self.events.append(json.loads(value)))
        self.letters = []
        self.bus.listen(DEAD_LETTERS, lambda _, value: self.letters.append(json.loads(value)))
        for number in range(FLOOD):
            self.submit(f"flood-{number}", queue="flood")

    def submit(self, job_id, key=True, **job):
        self.send(job_id, {"type": "submit", "job": {"id": job_id, "command": "x", **job}}, key)

    def send(self, job_id, command, key=True):
        record = job_id.encode() if key else None, json.dumps(command).encode()
        self.bus.append({(COMMANDS.name, 0): [record]})

    def step(self, *services, after_ms=0, unread=0):
        self.now_ms += after_ms
        for service in services:
            self.bus.step(self.bus.partitions[service, 0], Clock(self.now_ms, 0, 0, unread))

    def settle(self):
        while self.bus.step_all(Clock(self.now_ms, 0, 0)):
            pass

    def ids(self, kind):
        return [event["job_id"] for event in self.events if event["type"] == kind]

    def life(self, job_id):
        return [event["type"] for event in self.events if event["job_id"] == job_id]

    def bundles(self):
        return [key for key in self.bus.stored[JOB_EXISTENCE.name, 0] if key.startswith("~backlog")]


@pytest.fixture
def flooded():
    return Flooded()


def test_another_queue_passes_a_flood_and_the_flood_keeps_its_order(flooded):
    flooded.step(DEDUPER)
    flooded.submit("other")
    flooded.step(DEDUPER, RESCHEDULER)
    assert flooded.ids("accepted").index("other") < FLOOD / 3
    flooded.settle()
    accepted = [job_id for job_id in flooded.ids("accepted") if job_id != "other"]
    assert accepted == [f"flood-{number}" for number in range(FLOOD)]
    assert flooded.bundles() == []


def test_jobs_with_many_dependencies_are_a_flood_even_if_they_are_few(flooded):
    flooded.bus.unread[COMMANDS.name, 0].clear()
    parents = [f"parent-{number}" for number in range(100)]
    for number in range(100):
        flooded.submit(f"child-{number}", queue="flood", depends_on=parents)
    flooded.step(DEDUPER)
    flooded.submit("other")
    flooded.step(DEDUPER, RESCHEDULER)
    assert flooded.ids("accepted").index("other") <= 10
    flooded.settle()
    assert len(flooded.ids("accepted")) == 101


def test_a_flood_goes_in_small_portions_while_another_queue_is_in_use(flooded):
    def accepted_in_one_round(after_ms=0):
        before = len(flooded.ids("accepted"))
        flooded.step(DEDUPER, RESCHEDULER, after_ms=after_ms)
        return len(flooded.ids("accepted")) - before

    flooded.step(DEDUPER)
    flooded.submit("other")
    # The first portion was on its way before the other queue was seen.
    accepted_in_one_round()
    assert 0 < max(accepted_in_one_round() for _ in range(3)) <= 100
    assert [accepted_in_one_round(after_ms=11_000) for _ in range(3)] == [192, 384, 512]


def test_a_partition_slows_its_flood_for_a_queue_that_another_has_seen():
    bus, marks = MemoryBus(cores(), Random(0), partitions=2), []
    first, second = (bus.partitions[DEDUPER, number] for number in (0, 1))

    def submit(partition, queue, count):
        jobs = ({"id": f"{queue}-{partition}-{n}", "queue": queue} for n in range(count))
        values = (encode({"type": "submit", "job": job | {"command": "x"}}) for job in jobs)
        bus.append({(COMMANDS.name, partition): [(None, value) for value in values]})
        bus.step(bus.partitions[DEDUPER, partition], Clock(10**6, 0, 0))

    for partition in (0, 1):
        submit(partition, "flood", FLOOD)
    submit(first.id.number, "other", 1)
    bus.listen(RESCHEDULER.inbox, lambda _, value: marks.extend(json.loads(value)["messages"]))
    bus.step(second, Clock(10**6, 0, 0))
    assert [mark["is_awaited"] for mark in marks if mark["type"] == "mark"] == [True]


def test_a_flood_rests_for_as_long_as_its_last_portion_took(flooded):
    flooded.step(DEDUPER)
    flooded.submit("other")
    flooded.step(DEDUPER, RESCHEDULER, DEDUPER)
    flooded.step(RESCHEDULER, DEDUPER, RESCHEDULER, after_ms=40)
    accepted = len(flooded.ids("accepted"))
    assert flooded.bus.partitions[DEDUPER, 0].wake_at_ms == flooded.now_ms + 40
    flooded.submit("another")
    flooded.step(DEDUPER, RESCHEDULER, after_ms=39)
    assert flooded.ids("accepted")[accepted:] == ["another"]
    flooded.step(DEDUPER, RESCHEDULER, after_ms=1)
    assert len(flooded.ids("accepted")) > accepted + 50


def test_a_mark_from_before_a_restore_causes_no_rest(flooded):
    """The clock stands still while a backup is loaded, so that rest would never end."""
    flooded.step(DEDUPER)
    flooded.submit("other")
    flooded.step(DEDUPER, RESCHEDULER, DEDUPER)
    flooded.bus.restore(DEDUPER, 0)
    for number in range(20):
        flooded.submit(f"another-{number}")
    flooded.step(DEDUPER, unread=FLOOD)
    flooded.step(RESCHEDULER)
    flooded.settle()
    assert len(flooded.ids("accepted")) == FLOOD + 21


def test_nothing_of_a_flood_is_passed_on_until_it_is_read_to_its_end(flooded):
    flooded.step(DEDUPER, DEDUPER, unread=FLOOD)
    flooded.submit("other")
    flooded.step(DEDUPER, RESCHEDULER, unread=FLOOD)
    assert flooded.ids("accepted") == ["other"]
    assert flooded.bus.partitions[DEDUPER, 0].wake_at_ms > flooded.now_ms
    flooded.step(DEDUPER)
    flooded.settle()
    assert len(flooded.ids("accepted")) == FLOOD + 1


def test_two_floods_take_turns(flooded):
    for number in range(FLOOD):
        flooded.submit(f"second-{number}", queue="second")
    flooded.settle()
    first_half = flooded.ids("accepted")[:FLOOD]
    assert 0.4 < sum(job_id.startswith("second") for job_id in first_half) / FLOOD < 0.6


@pytest.mark.parametrize("key", [True, False])
@pytest.mark.parametrize("crashes", [False, True])
def test_the_commands_for_one_job_keep_their_order(flooded, key, crashes):
    flooded.submit("last", key, queue="flood")
    flooded.step(DEDUPER)
    assert flooded.bundles()
    if crashes:
        flooded.bus.restore(DEDUPER, 0)
    flooded.send("last", {"type": "delete", "id": "last"}, key)
    flooded.submit("last", key, queue="default")
    flooded.settle()
    life = [kind for kind in flooded.life("last") if kind in ("accepted", "deleting")]
    assert life == ["accepted", "deleting", "accepted"]
    assert len(flooded.ids("accepted")) == FLOOD + 2
    assert not flooded.ids("duplicate")


def test_a_parent_in_the_backlog_is_not_missing(flooded):
    flooded.submit("child", depends_on=[f"flood-{FLOOD - 1}"])
    flooded.submit("orphan", depends_on=["nobody"])
    while len(flooded.ids("accepted")) < FLOOD + 2:
        flooded.step(DEDUPER, RESCHEDULER, after_ms=1500)
    assert flooded.ids("finished") == []
    flooded.step(RESCHEDULER, RESCHEDULER, RESCHEDULER, after_ms=2500)
    assert flooded.ids("finished") == ["orphan"]


def test_a_bad_record_that_has_waited_is_a_dead_letter_as_it_was(flooded):
    letters = flooded.letters
    flooded.bus.append({(COMMANDS.name, 0): [(b"flood-1999", b"\xff{")]})
    flooded.step(DEDUPER)
    flooded.bus.restore(DEDUPER, 0)
    assert letters == []
    flooded.settle()
    assert [(x["offset"], x["key"], x["value"]) for x in letters] == [
        (FLOOD, "flood-1999", r"\xff{")
    ]


def test_deeply_nested_records_without_a_key_never_enter_the_backlog(flooded):
    flooded.bus.append({(COMMANDS.name, 0): [(None, value) for value in DEEP]})
    flooded.step(DEDUPER)
    assert ["levels deep" in letter["cause"] for letter in flooded.letters] == [True] * len(DEEP)
    flooded.settle()
    assert len(flooded.ids("accepted")) == FLOOD


def test_a_backlog_in_which_the_release_stored_such_records_opens(flooded):
    commands = [WaitingCommand(n - len(DEEP), None, value) for n, value in enumerate(DEEP)]
    bundle = encode(Bundle(lane="/default", commands=commands))
    flooded.bus.stored[JOB_EXISTENCE.name, 0][f"~backlog/{commands[0].offset}"] = bundle
    flooded.bus.restore(DEDUPER, 0)
    flooded.settle()
    assert (len(flooded.letters), len(flooded.ids("accepted"))) == (len(DEEP), FLOOD)
    assert flooded.bundles() == []


def test_a_fault_of_the_reader_costs_only_its_record(flooded, monkeypatch):
    monkeypatch.setattr(intake, "kind_of", lambda command: 1 / 0)
    flooded.send("q", {"type": "delete_queue", "name": "q"})
    flooded.settle()
    assert ["ZeroDivisionError" in letter["cause"] for letter in flooded.letters] == [True]
    assert len(flooded.ids("accepted")) == FLOOD


def test_with_no_answer_from_the_rescheduler_it_still_moves(flooded):
    flooded.step(DEDUPER, DEDUPER)
    before = len(flooded.bundles())
    flooded.step(DEDUPER, after_ms=5000)
    assert len(flooded.bundles()) == before
    flooded.step(DEDUPER, after_ms=6000)
    assert len(flooded.bundles()) < before


def test_a_full_backlog_passes_the_rest_on(flooded, monkeypatch):
    monkeypatch.setattr(backlog, "_MOST_BYTES", 100_000)
    flooded.step(DEDUPER, RESCHEDULER)
    assert FLOOD - 300 < len(flooded.ids("accepted")) < FLOOD
