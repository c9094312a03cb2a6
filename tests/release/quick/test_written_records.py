"""While only released features are used, the release can read all that the working tree writes."""

import json
import re
from types import SimpleNamespace

import pytest

from klamm_schemas.commands import Apply, applying, definition_of, read_command
from tests.release.accepting import (
    KINDS_BY_KEY,
    RefusedError,
    check_record,
    message_tags,
    released_messages,
)
from tests.release.playing import play_everything, read_scenario

_IDS_AND_LARGE_NUMBERS = re.compile(rb"[0-9a-f]{20,}|\d\d+")


@pytest.fixture(scope="module")
def records():
    """Without tombstones, and without those that differ only in ids and times."""
    distinct = {}
    for topic, key, value in play_everything().records:
        if value is not None:
            shape = _IDS_AND_LARGE_NUMBERS.sub(b"#", key.encode() + value)
            distinct[topic, shape] = topic, key, value
    return list(distinct.values())


@pytest.fixture(scope="module")
def verdict(records):
    verdict = SimpleNamespace(faults={}, seen=set())
    for topic, key, value in records:
        try:
            verdict.seen |= {(topic, kind) for kind in check_record(topic, key, value)}
        except RefusedError as error:
            verdict.faults.setdefault(f"{topic}: {error}", value)
    return verdict


def test_the_release_can_read_every_record(verdict):
    assert not verdict.faults, "\n".join(verdict.faults)


def test_the_scenario_leads_to_every_message_and_every_kind_of_record(verdict):
    assert {tag for _, tag in released_messages()} == message_tags()
    expected = set(released_messages())
    for topic, kinds in KINDS_BY_KEY.items():
        expected |= {(topic, kind) for kind in kinds.values() if kind}
    assert expected - verdict.seen == set()


def test_the_release_can_read_what_a_client_sends_to_apply_definitions():
    steps = read_scenario()["steps"]
    commands = [read_command(step["command"]) for step in steps if "command" in step]
    sent = applying(definition_of(command) for command in commands if isinstance(command, Apply))
    kinds = set()
    for command in sent:
        kinds |= check_record("commands", "", json.dumps(command))
    assert len(kinds) == 4


@pytest.mark.parametrize(
    ("topic", "old", "new", "cause"),
    [
        ("scheduler-inbox", '"type":"forget"', '"type":"dismiss"', "no message 'dismiss'"),
        ("scheduler-inbox", '"type":"forget"', '"type":"behind"', "no message 'behind'"),
        ("rescheduler-inbox", '"state":"lost"', '"state":"stalled"', "'stalled' is not one of"),
        ("rescheduler-inbox", r'"spec":"{\"id', r'"spec":"{\"user\":1,\"id', "'user' was unexp"),
        ("admission-inbox", '"for_fair_share":', '"novelty":1,"for_fair_share":', "as Defined"),
        ("placements", '"nominal":', '"novelty":1,"nominal":', "as DefinitionRecord"),
        ("job-progress", '"state":"running"', '"state":"held"', "'held' is not one of"),
        ("job-progress", '"arrival":', '"arrived":', "'arrival' is a required"),
        ("job-progress", '"version":1', '"version":2', "2 is not one of"),
        ("leases", r"\"command\":\"x\"", r"\"command\":7", "launch"),
        ("reports", '"watchdogs"', '"files"', "'files' is not one of"),
        ("commands", '"command": "x"', '"command": "x", "user": "ada"', "as SubmitJob"),
        ("placements", '"cordoned":', '"closed":', "'cordoned' is a required"),
        ("assigned-queues", '"promised":0,', "", "'promised' is a required"),
        ("events", '"type":"attempt_started"', '"type":"attempt_moved"', "no events of type"),
    ],
)
def test_the_check_refuses_a_planted_change(records, topic, old, new, cause):
    key, value = next((k, v) for t, k, v in records if t == topic and old.encode() in v)
    with pytest.raises(RefusedError, match=cause):
        check_record(topic, key, value.replace(old.encode(), new.encode()))


def test_the_check_refuses_a_new_part_of_a_job():
    with pytest.raises(RefusedError, match="no key like"):
        check_record("job-progress", "0a5d/result/0", b"{}")
