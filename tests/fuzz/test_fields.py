"""Odd and extreme values in each field: refused in plain words, or carried out by the cores."""

import re

import pytest

from klamm_schemas.commands import read_command
from klamm_schemas.forms import describe
from klamm_schemas.job import Job, Reschedule
from klamm_schemas.queue import Cohort, Flavor, Queue
from tests.support.stories import Story, exits, submit

VALUES = [
    *("", " ", "x" * 300, "nan", "inf", "1e30", "0.0000001", "36500d", "999999999d", "0-3"),
    *(True, -1, 0, 1.5, 2**31 - 1, 10**30),
    *([], [None], [[]], [{}], [{"key": ""}], ["x" * 300], ["a"] * 1001, [{"key": "k"}] * 300),
    *({}, {"": ""}, {"a": None}, {"a": []}, {"x" * 300: 1}, {"a": "x" * 300}),
    *({"cpu": "9E"}, {"cpu": 0}, {"cpu": "1n"}, {"cpu": {"nominal": "9E"}}),
    {f"k{number}": 1 for number in range(65)},
    {f"k{number}": {"nominal": 1} for number in range(65)},
]
NOT_PLAIN = re.compile(r"None|\bshould\b|\{\w+\}|after validation")
JOB = {"id": "a", "command": "x", "backoff_limit": 1}


def commands(value):
    for name in Job.model_fields:
        yield {"type": "submit", "job": JOB | {name: value}}
    for name in Reschedule.model_fields:
        yield {"type": "submit", "job": JOB | {"reschedule": {"attempts": 1, name: value}}}
    for kind, form in (("queue", Queue), ("cohort", Cohort), ("flavor", Flavor)):
        for name in form.model_fields:
            yield {"type": f"apply_{kind}", kind: {"name": "default", name: value}}


def refusal(command):
    try:
        read_command(command)
    except ValueError as error:
        return describe(error)
    return None


def test_each_refusal_is_in_plain_words():
    causes = {refusal(command) for value in VALUES for command in commands(value)} - {None}
    assert len(causes) > 500
    assert [cause for cause in sorted(causes) if NOT_PLAIN.search(cause)] == []


@pytest.mark.parametrize("field", ["labels", "node_selector", "secrets", "resources"])
def test_a_mapping_that_is_too_large_is_counted(field):
    job = JOB | {field: {f"k{number}": 1 for number in range(70)}}
    assert refusal({"type": "submit", "job": job}).startswith(f"job.{field}: has 70 entries;")


def test_no_value_that_is_taken_stops_a_core():
    taken = [c for value in VALUES for c in commands(value) if refusal(c) is None]
    assert len(taken) > 200
    for command in taken:
        job = getattr(read_command(command), "job", None)
        runs = {"*": exits(1)} if job and job.index_count else {}
        steps = [{"command": command, "runs": runs}, submit("beside")]
        other = submit("other", queue="apart")
        apart = {"command": {"type": "apply_queue", "queue": {"name": "apart"}}}
        assert Story(apart, other, *steps, until=20)["other"].state == "succeeded", command
