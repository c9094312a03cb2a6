"""What keeps a list's order: the gateway's rounds, and the arrivals that the rescheduler gives."""

import asyncio
import json
from itertools import count
from random import Random

import pytest

from klamm.deduper.intake import read_record
from klamm.gateway.rounds import rounds_of
from klamm.gateway.strict_queues import StrictQueues
from klamm.model.definitions import Definitions
from klamm.rescheduler.core import Rescheduler
from klamm.runtime.core import Clock, PartitionId
from klamm.view.condition import NotReadyError
from klamm_schemas.commands import read_command
from klamm_schemas.headers import AFTER
from klamm_schemas.private.messages import Create
from klamm_schemas.queue import Alias, Queue
from klamm_schemas.topics import partition_of

PARTITIONS = 4
LINES = {("s", None): "s", ("alias", None): "s", ("t", None): "t"}
NOW_MS = 10**9

_ids = (f"job-{number}" for number in count())


def on(partition, queue, **fields):
    """A submit whose id falls on that partition."""
    job_id = next(name for name in _ids if partition_of(name, PARTITIONS) == partition)
    job = {"id": job_id, "command": "x", "queue": queue, **fields}
    return read_command({"type": "submit", "job": job})


def apply(name, **fields):
    return read_command({"type": "apply_queue", "queue": {"name": name, **fields}})


def rounds(*commands):
    return rounds_of(commands, LINES, PARTITIONS)


def test_each_strict_queue_gets_one_job_a_round_and_the_others_get_all_at_once():
    commands = on(0, "s"), on(1, "s"), on(0, "t"), on(2, "x"), on(2, "t"), on(3, "x"), on(0, "s")
    assert rounds(*commands) == [[0, 2, 3, 5], [1, 4], [6]]


def test_neighbours_share_a_round_only_if_they_take_the_same_path():
    assert rounds(on(0, "s"), on(0, "s"), on(0, "alias"), on(1, "alias")) == [[0, 1], [2], [3]]
    again = on(0, "s")
    delete = read_command({"type": "delete", "id": again.job.id})
    assert rounds(delete, again, on(0, "s")) == [[0, 1], [2]]


def test_nothing_is_sent_before_the_job_that_it_names():
    first, second = on(0, "s"), on(1, "s")
    cancel = read_command({"type": "cancel", "id": second.job.id})
    child = on(2, "x", depends_on=[second.job.id])
    assert rounds(first, second, cancel, child) == [[0], [1, 2, 3]]


def test_a_strict_queue_is_defined_before_its_jobs_are_sent():
    assert rounds(apply("s"), on(0, "s"), on(1, "s"), on(1, "x")) == [[0, 3], [1], [2]]


class View:
    def __init__(self, *definitions):
        self.known, self.is_up = Definitions(), True
        for definition in definitions:
            self.known.set(definition.type, definition.name, definition)

    async def definitions(self, keys):
        if not self.is_up:
            raise NotReadyError
        return self.known


@pytest.fixture
def view():
    strict = Queue(name="s", strategy="strict_fifo")
    return View(strict, Queue(name="x"), Alias(name="team.x", queue="s"))


def lines(queues, *commands):
    return asyncio.run(queues.lines_of(commands))


def test_a_queue_keeps_order_if_it_is_strict_or_may_be(view):
    commands = on(0, "s"), on(0, "x"), on(0, "x", namespace="team"), on(0, "new"), on(0, "default")
    expected = {("s", None): "s", ("x", "team"): "s", ("new", None): "new"}
    queues = StrictQueues(view)
    assert lines(queues, *commands) == expected
    view.is_up = False
    assert lines(queues, *commands) == expected


def test_a_definition_in_the_list_counts_for_that_list_alone(view):
    queues, jobs = StrictQueues(view), (on(0, "x"), on(1, "x"))
    assert lines(queues, apply("x", strategy="strict_fifo"), *jobs) == {("x", None): "x"}
    view.is_up = False
    assert lines(queues, *jobs) == {}


def record():
    return json.dumps({"type": "submit", "job": {"id": "a", "command": "x"}}).encode()


def accept(partition, now_ms, after):
    core = Rescheduler(PartitionId(partition, PARTITIONS, Random(0)))
    core.restore({})
    create = Create("uid", read_record(record(), [(AFTER, b"%d" % after)]))
    return core.step([create], [], Clock(now_ms, 0, 0))


def arrival(*arguments):
    return accept(*arguments).published[0].value.arrival


def test_a_job_ranks_behind_the_one_before_it_though_its_partitions_clock_is_behind():
    first = arrival(3, NOW_MS, 0)
    assert arrival(0, NOW_MS - 2000, 0) < first < arrival(0, NOW_MS - 2000, first)


def test_a_wrong_header_moves_arrivals_by_a_minute_at_most():
    assert arrival(0, NOW_MS, 10**17) // 1000 == NOW_MS + 60_000


def test_only_a_job_that_waited_for_its_turn_suspends_the_pacing():
    assert [accept(0, NOW_MS, after).is_awaited for after in (0, 1)] == [False, True]


@pytest.mark.parametrize("value", [b"-1", b"soon", b"9" * 19])
def test_a_bad_header_is_refused(value):
    assert read_record(record(), [(AFTER, value)]).cause.startswith("the header klamm-after must")
