"""A story fails on a broken invariant, though it asserts nothing itself."""

import pytest

from klamm.admission.state.accounts import QuotaUsage
from klamm.model.room import Room
from klamm.rescheduler.handlers import attempts, claims
from klamm.scheduler.state.queues import PoolQueue
from tests.support.stories import Story, nodes, queue, submit

emit, charge = attempts.emit, PoolQueue.charge


def emit_twice(job, event, batch):
    emit(job, event, batch)
    emit(job, event, batch)


def charge_twice(queue, job, count):
    charge(queue, job, 2 * count)


def nothing(*arguments):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (Room, "take", nothing, "a node is overfull"),
        (PoolQueue, "charge", charge_twice, "a share differs from its recount"),
        (QuotaUsage, "add", nothing, "a charge differs from its recount"),
        (claims, "release", nothing, "a slot is held that no attempt uses"),
        (attempts, "emit", emit_twice, "events must be numbered without gaps"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, broken, complaint):
    steps = [
        queue("q", cpu=8),
        submit("short", 0, 1, queue="q"),
        submit("long", 2, 100, queue="q", completions=3),
    ]
    Story(*steps, nodes=nodes(cpu=2), until=10)
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        Story(*steps, nodes=nodes(cpu=2), until=10)
