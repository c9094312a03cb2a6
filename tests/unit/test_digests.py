"""A job's digest is stored. If a release computed another, each repeated submit would differ."""

import json
from hashlib import blake2b

import pytest

from klamm.deduper.normalize import digest_of, submission_of
from klamm_schemas.codec import decode, encode, encode_changes
from klamm_schemas.commands import SubmitJob
from klamm_schemas.private.messages import Submission

PLAIN = {"id": "a", "command": "true"}
WIDE = {
    "id": "b",
    "queue": "research",
    "priority": -3,
    "labels": {"b": "ü\u2028\x7f", "a": ""},
    "command": ["python", "train.py", '--name="é"\n'],
    "env": {"Z": "1", "A": "\\😀"},
    "resources": {"cpu": "1.5", "memory": "4Gi", "gpu": 0.25},
    "completions": 100,
    "parallelism": 7,
    "backoff_limit_per_index": 2,
    "failure_policy": [{"action": "fail_job", "exit_codes": [7, 3]}],
    "reschedule": {"delay": "200ms", "max_delay": "1m"},
    "depends_on": ["y", "x"],
    "timeout": "1h",
    "ttl_after_finished": 0,
}
GANG = {"id": "c", "command": "x", "completions": 3, "gang": True, "preemptible": False}


@pytest.mark.parametrize(
    ("job", "digest"),
    [
        (PLAIN, "86d5cf8a98f193cd3a6dde57"),
        (WIDE, "cb68fc3302dbe98921d7b2b4"),
        (GANG, "6ac24b207cb88963007d28fb"),
    ],
)
def test_it_is_what_earlier_releases_stored(job, digest):
    command = SubmitJob.model_validate_json(json.dumps({"type": "submit", "job": job}))
    assert digest_of(submission_of(command)) == digest


@pytest.mark.parametrize(
    "fields",
    [
        {"labels": {"version": "1"}, "namespace": "team", "priority_class": "high"},
        {"completions": 4, "indexes": "1,3", "not_before": "2026-01-31T08:00Z"},
        {"each": [{"A": "1"}], "depends_on": [{"id": "x", "when": "failed"}]},
    ],
)
def test_it_is_of_the_fields_that_differ_from_their_defaults(fields):
    submission = submission_of(SubmitJob(type="submit", job=PLAIN | fields))
    text = encode_changes(submission.spec) + b"default/0/1000"
    digest = blake2b(text, digest_size=12).hexdigest()
    assert digest_of(submission) == digest_of(decode(Submission, encode(submission))) == digest
