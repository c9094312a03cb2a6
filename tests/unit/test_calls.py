"""What is refused before a call is sent, and that what is sent fits a job."""

import inspect
import json
import threading
from datetime import timedelta

import pytest

from klamm import BadInputError
from klamm.deduper.intake import read_record
from klamm.executor.drivers.kubernetes.outbox import OUTBOX
from klamm.futures import worker
from klamm.futures.jobs import JobMaker
from klamm_schemas.limits import MAX_RESULT_BYTES
from klamm_schemas.private.messages import Submission


def jobs_for(function, arguments, chunksize=1):
    calls = (((argument,), {}) for argument in arguments)
    return list(JobMaker({}, None).jobs(function, calls, chunksize))


def holding(value):
    return lambda _: value


@pytest.mark.parametrize(
    ("function", "arguments", "chunksize", "cause"),
    [
        (holding(bytes(90_000)), [1], 1, "the function, with .* is too large: .* limit is 90000"),
        (len, [b"", bytes(90_000)], 1, "the call's arguments are too large"),
        (len, [bytes(50_000)] * 2, 2, "chunk of 2 calls are too large: .* lower chunksize"),
        (holding(threading.Lock()), [1], 1, "the function cannot be pickled: .*lock"),
        (len, [threading.Lock()], 1, "an argument cannot be pickled: .*lock"),
    ],
)
def test_what_cannot_be_sent_is_named(function, arguments, chunksize, cause):
    with pytest.raises(BadInputError, match=cause):
        jobs_for(function, arguments, chunksize)


@pytest.mark.parametrize("field", ["id", "command", "completions"])
def test_a_field_that_the_calls_set_is_refused(field):
    with pytest.raises(BadInputError, match=f"{field}: cannot be given"):
        JobMaker({field: "1"}, None)


@pytest.mark.parametrize("ttl", ["5s", 0, timedelta(minutes=9)])
def test_a_ttl_that_could_let_a_repeated_submit_run_again_is_refused(ttl):
    with pytest.raises(BadInputError, match="ttl_after_finished: must be at least 10m"):
        JobMaker({"ttl_after_finished": ttl}, None)


@pytest.mark.parametrize("arguments", [range(4097), [bytes(89_000)] * 7], ids=["many", "large"])
def test_the_fullest_jobs_are_accepted_and_hold_every_call(arguments):
    made = jobs_for(holding(bytes(85_000)), arguments)
    assert len(made) == 2
    assert sum(sum(sizes) for _, sizes in made) == len(arguments)
    for job, _ in made:
        record = json.dumps({"type": "submit", "job": job}).encode()
        assert isinstance(read_record(record), Submission)


def test_a_chunk_that_nobody_asked_for_is_split_until_it_fits():
    calls = [((bytes([n]) * 40_000,), {}) for n in range(8)]
    ((_, sizes),) = JobMaker({}, None).jobs(len, calls, 8, may_put_off=True)
    assert sizes == [2, 2, 2, 2]


def test_the_worker_repeats_the_limit_and_the_path_that_it_cannot_import():
    assert worker.MOST_OUTCOME_BYTES * 4 // 3 == MAX_RESULT_BYTES
    assert f'== "{OUTBOX.result}"' in inspect.getsource(worker)
