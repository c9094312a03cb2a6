"""The rescheduler's side of the quota protocol, message by message."""

import json
from random import Random

import pytest

from klamm.deduper.intake import read_record
from klamm.rescheduler.core import Rescheduler
from klamm.runtime.core import Clock, PartitionId
from klamm_schemas.private import messages as m
from klamm_schemas.queue import Queue


@pytest.fixture
def tell():
    """A job of four indexes has asked for four slots, in epoch 1."""
    core = Rescheduler(PartitionId(0, 1, Random(0)))

    def tell(*messages):
        return [sent.message for sent in core.step(messages, (), Clock(0, 0, 0)).sent]

    limited = Queue.model_validate({"name": "default", "quota": {"cpu": {"nominal": 4}}})
    tell(m.Defined("queue", "default", limited, revision=1))
    command = {"type": "submit", "job": {"id": "a", "command": "x", "completions": 4}}
    (request,) = tell(m.Create("u", read_record(json.dumps(command).encode())))
    assert (request.epoch, request.least, request.most) == (1, 1, 4)
    return tell


def ended(index, state, number=1):
    return m.Ended("u", index, number, "n", state, None, "", None, 0)


def test_a_stale_grant_is_ignored(tell):
    tell(m.Order("suspend", "a", "u"))
    (request,) = tell(m.Order("resume", "a", "u"))
    assert tell(m.Grant("u", 1, 4)) == []
    (run,) = tell(m.Grant("u", request.epoch, 2))
    assert run.spans == [(0, 1, 1)]


def test_a_victims_slots_return_only_when_its_attempts_have_ended(tell):
    tell(
        m.Grant("u", 1, 4),
    )
    tell(*(m.Started("u", index, 1, "n", 0) for index in range(4)))
    evict = m.Evict("u", 1, 2, preempt_to=2, cause="for another")
    assert tell(evict) == [m.Stop("u", [2, 3], "preempted", "for another")]
    assert tell(ended(3, "preempted")) == [m.Release("u", 1, keep=3, most=4, left=4, grants=0)]
    assert tell(ended(2, "preempted")) == [m.Release("u", 1, keep=2, most=4, left=4, grants=0)]
    (run,) = tell(m.Grant("u", 1, 4))
    assert run.spans == [(2, 3, 2)]


def test_news_of_a_superseded_attempt_or_an_unknown_job_changes_nothing(tell):
    tell(m.Grant("u", 1, 4))
    (run,) = tell(ended(0, "lost"))
    assert run.spans == [(0, 0, 2)]
    assert tell(ended(0, "succeeded"), m.Grant("other", 1, 1)) == []
    assert tell(ended(0, "succeeded", number=2)) == [
        m.Release("u", 1, keep=3, most=3, left=3, grants=0)
    ]
