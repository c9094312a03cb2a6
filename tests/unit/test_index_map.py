from collections import defaultdict

import pytest

from klamm.view.index_map import index_map_of
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.topics import JOB_PROGRESS
from tests.support.stories import Story, exits, submit


def stored_job(story):
    parts = defaultdict(dict)
    for key, value in story.stored(JOB_PROGRESS).items():
        uid, _, part = key.partition("/")
        parts[uid][part] = value
    return StoredJob.read(parts[story.jobs[0].uid])


def test_each_index_is_in_one_state():
    runs = {"1": exits(42), "2": exits(1), "3": [{"duration": 60}], "4": [{"duration": 60}]}
    policy = [{"action": "fail_index", "exit_codes": [42]}]
    job = {"completions": 6, "parallelism": 3, "backoff_limit_per_index": 1}
    story = Story(submit("a", runs=runs, failure_policy=policy, **job), until=5)
    found = index_map_of(stored_job(story), 1000)
    states = ("succeeded", "failed", "backing_off", "live", "waiting")
    assert [[s for s in states if getattr(found, s)[index]] for index in range(6)] == [
        ["succeeded"],
        ["failed"],
        ["backing_off"],
        ["live"],
        ["live"],
        ["waiting"],
    ]


@pytest.mark.parametrize("cells", [1, 7, 1000, 10_000])
def test_cells_count_the_indexes_that_a_rerun_selects(cells):
    failing, selected = {4095, 4096, 9000}, {*range(4090, 4101), 9000, 9002}
    runs = {str(index): exits(1) for index in failing}
    job = submit("a", runs=runs, completions=9003, indexes="4090-4100,9000,9002")
    story = Story(job, until=60)
    found = index_map_of(stored_job(story), cells)

    def counted(indexes):
        return [sum(i // found.per_cell == n for i in indexes) for n in range(len(found.failed))]

    assert len(found.failed) <= cells
    assert (found.failed, found.succeeded) == (counted(failing), counted(selected - failing))
    assert not any(found.waiting + found.live)
