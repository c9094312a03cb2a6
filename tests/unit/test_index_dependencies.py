"""Dependencies with `when: index`."""

from collections import Counter

import pytest

from klamm.local.scripted import START_MS
from klamm.rescheduler.handlers import index_dependencies
from klamm.runtime.core import RESCHEDULER
from klamm_schemas.private.progress import CHUNK_SIZE
from klamm_schemas.topics import JOB_PROGRESS
from tests.support.stories import Story, exits, nodes, order, queue, submit


def stage(job_id, *parents, at=0, completions=3, **fields):
    depends_on = [{"id": parent, "when": "index"} for parent in parents]
    return submit(job_id, at, completions=completions, depends_on=depends_on, **fields)


def lasting(*durations_s):
    return {index: [{"duration": each}] for index, each in enumerate(durations_s)}


def test_an_index_starts_once_the_same_index_of_each_parent_has_succeeded():
    steps = [
        stage("join", "left", "right"),
        stage("left", runs=lasting(30, 10, 20)),
        stage("right", runs=lasting(5, 15, 5)),
    ]
    assert Story(*steps).starts("join") == [30, 15, 20]
    waiting = Story(*steps, until=17)["join"]
    assert (waiting.succeeded, waiting.message) == (1, "waits for further indexes of left")


def test_a_failed_index_fails_its_dependents_at_once_and_the_others_go_on():
    first = stage("a", duration=10, runs={1: [{"exit_code": 1, "duration": 1}]})
    steps = [first, stage("b", "a"), stage("c", "b")]
    assert Story(*steps, until=2)["c"].failed_indexes == "1"
    last = Story(*steps)["c"]
    assert (last.completed_indexes, len(last.attempts), last.reason) == (
        "0,2",
        2,
        "DependencyFailed",
    )
    assert last.message == "1 of 3 indexes failed, since the same indexes of b did not succeed"


def test_an_index_that_is_retried_holds_back_only_its_own_dependent():
    first = stage("a", runs={0: exits(1)}, backoff_limit_per_index=1)
    assert Story(first, stage("b", "a")).starts("b") == [12, 1, 1]


def test_a_job_holds_quota_only_for_the_indexes_that_are_cleared():
    story = Story(
        queue("q", cpu=2),
        stage("a", runs=lasting(1, 100, 100)),
        stage("b", "a", queue="q", duration=50),
        submit("other", at=5, queue="q"),
    )
    assert (story.starts("b"), story.starts("other")) == ([1, 100, 100], [5])


def test_the_indexes_that_a_cancelled_parent_had_not_done_fail():
    story = Story(stage("a", runs=lasting(1, 100, 100)), stage("b", "a"), order("cancel", "a", 5))
    assert (story["b"].completed_indexes, story["b"].failed_indexes) == ("0", "1,2")


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_parent_that_has_finished_still_knows_its_indexes(is_restored):
    story = Story(stage("a", runs={1: exits(1)}), stage("b", "a", at=100), until=50)
    simulation = story.simulation
    if is_restored:
        simulation.bus.restore(RESCHEDULER, 0)
    simulation.play_until(START_MS + 200_000)
    _, second = simulation.view.statuses()
    assert (second.completed_indexes, second.failed_indexes) == ("0,2", "1")


def test_the_indexes_that_a_parent_leaves_out_count_as_succeeded():
    story = Story(stage("a", indexes="1", duration=10), stage("b", "a", indexes="1,2"))
    assert (story["b"].state, story.starts("b")) == ("succeeded", [10, 0])


def test_a_gang_clears_no_index_before_all_have_succeeded():
    story = Story(stage("a", gang=True, runs=lasting(1, 1, 10)), stage("b", "a"))
    assert story.starts("b") == [10, 10, 10]


def test_a_job_with_more_indexes_than_its_parent_fails_at_once():
    job = Story(stage("a", duration=100), stage("b", "a", completions=4), until=1)["b"]
    assert job.message == "it depends on each index of a, which has fewer indexes"


def test_a_job_with_fewer_indexes_ends_before_its_parent_and_leaves_nothing():
    steps = [stage("a", runs=lasting(1, 1, 100)), stage("b", "a", completions=2)]
    story = Story(*steps, order("delete", "b", at=10), until=20)
    assert story["b"].state == "succeeded"
    assert not [key for key in story.stored(JOB_PROGRESS) if story["b"].uid in key]


def test_an_index_that_needs_more_memory_does_not_wait_for_the_parents_other_indexes():
    growing = {"resources": {"memory": "1Gi"}, "memory_after_oom": {"max": "2Gi"}}
    second = stage("b", "a", runs={0: [{"memory": "2Gi"}]}, **growing)
    story = Story(stage("a", runs=lasting(1, 100, 100)), second, nodes=nodes(cpu=8, memory="8Gi"))
    assert story.starts("b") == [1, 2, 100, 100]


def test_a_cycle_of_indexes_is_found():
    story = Story(stage("a", "b"), stage("b", "a"))
    assert [job.reason for job in story.jobs] == ["DependencyCycle"] * 2


def test_the_news_follows_the_indexes_that_end_and_not_the_size_of_the_jobs(monkeypatch):
    told, tell = Counter(), index_dependencies._tell

    def counting(parent, watch, chunks, batch):
        sent = len(batch.sent)
        tell(parent, watch, chunks, batch)
        told["messages"] += len(batch.sent) - sent

    monkeypatch.setattr(index_dependencies, "_tell", counting)
    size = {"completions": 1000 * CHUNK_SIZE, "parallelism": 2}
    story = Story(stage("a", **size), stage("b", "a", **size), until=10)
    assert (story["b"].succeeded, told["messages"]) == (18, 10)
    assert len(story.stored(JOB_PROGRESS)) < 20
