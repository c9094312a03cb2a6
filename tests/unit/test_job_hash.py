"""The two forms in which the view keeps a job."""

from hashlib import sha256

import pytest

from klamm import compression
from klamm.view import job_hash
from klamm_schemas.topics import JOB_PROGRESS
from tests.support.stories import Story, submit


@pytest.mark.parametrize("text", ["two\nlines", "x" * 20_000], ids=["small", "large"])
def test_a_compressed_job_reads_as_a_plain_one_does(text):
    story = Story(submit("a", env={"TEXT": text}), until=5)
    stored, uid = story.stored(JOB_PROGRESS), story["a"].uid
    fields = {name: stored[f"{uid}/{name}"] for name in ("job", "plan", "spec")}
    plain, compressed = (
        {name.encode(): value for name, value in form.items()}
        for form in (fields, job_hash.compressed(fields))
    )
    assert sum(map(len, compressed.values())) < sum(map(len, plain.values())) / 2
    assert job_hash.stored_job(compressed) == job_hash.stored_job(plain)
    assert job_hash.submitted_job(compressed) == job_hash.submitted_job(plain)


def test_the_dictionary_that_stored_views_depend_on_has_not_changed():
    assert sha256(compression._DICTIONARY).hexdigest().startswith("dbe5fb29340ba1a6")
