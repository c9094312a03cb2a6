"""A job with `min_parallelism` starts with that many attempts at once, and then grows."""

import pytest
from pydantic import ValidationError

from klamm_schemas.job import Job
from tests.support.stories import Story, exits, nodes, order, queue, submit

ROOM = {
    "nodes": (queue("default"), nodes(2, cpu=3)),
    "quota": (queue("default", cpu=6), nodes(cpu=64)),
}
either = pytest.mark.parametrize(("limit", "cluster"), ROOM.values(), ids=ROOM)


def elastic(at=1, duration=1000, **fields):
    return submit("elastic", at, duration, **{"completions": 6, "min_parallelism": 4, **fields})


@either
def test_it_waits_for_its_minimum_and_grows_as_room_comes_free(limit, cluster):
    others = [submit(f"other-{n}", 0, 10 * n) for n in range(1, 5)]
    story = Story(limit, *others, elastic(), nodes=cluster)
    assert story.starts("elastic") == [20, 20, 20, 20, 30, 40]


@either
def test_the_last_indexes_and_a_retry_run_although_they_are_fewer(limit, cluster):
    job = elastic(duration=10, completions=8, backoff_limit=1, runs={7: exits(1)})
    story = Story(limit, job, nodes=cluster)
    assert story["elastic"].state == "succeeded"
    assert story.starts("elastic") == [1] * 6 + [11, 11, 31]


@either
def test_after_a_suspension_it_needs_its_minimum_again(limit, cluster):
    story = Story(
        limit,
        elastic(),
        order("suspend", "elastic", 10),
        submit("other", 11, 100, completions=3),
        order("resume", "elastic", 12),
        nodes=cluster,
    )
    assert sorted(story.starts("elastic")) == [1] * 6 + [111] * 6


@pytest.mark.parametrize(("quota", "cluster"), [(None, nodes(2, cpu=3)), (6, nodes(2, cpu=3))])
def test_it_preempts_for_its_minimum_or_not_at_all(quota, cluster):
    def story(protected):
        return Story(
            queue("default", cpu=quota, preemption={"within_queue": "lower_priority"}),
            submit("fixed", 0, 100, completions=protected, preemptible=False),
            submit("low", 0, 100, completions=6 - protected),
            elastic(priority=1),
            nodes=cluster,
        )

    assert story(2).starts("elastic") == [1, 1, 1, 1, 100, 100]
    assert (story(3).preempted(), story(3).starts("elastic")[0]) == ([], 100)


def test_a_stream_of_small_jobs_does_not_starve_it():
    stream = [submit(f"small-{n}", 5 * n, 20, timeout=20) for n in range(200)]
    story = Story(*stream, elastic(at=21, duration=10), nodes=nodes(cpu=4))
    assert story.starts("elastic")[0] < 200


def test_too_small_a_pool_or_quota_is_named_and_a_lower_parallelism_lets_it_start():
    assert Story(elastic(), nodes=nodes(cpu=3))["elastic"].message == (
        "does not fit pool default: its nodes could hold 3 of the 4 attempts that it needs to start"
    )
    assert Story(queue("default", cpu=3), elastic())["elastic"].reason == "ExceedsQuota"
    lowered = order("update", "elastic", 50, parallelism=3)
    for limit, cluster in ((None, nodes(cpu=3)), (3, nodes(cpu=9))):
        story = Story(queue("default", cpu=limit), elastic(), lowered, nodes=cluster)
        assert story.starts("elastic") == [50] * 3 + [1050] * 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"completions": 3}, "more than the job's 3 indexes"),
        ({"parallelism": 2}, "more than the parallelism of 2"),
        ({"gang": True}, "does not go with a gang"),
    ],
)
def test_a_minimum_that_could_never_be_met_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Job.model_validate({"command": "x", "completions": 8, "min_parallelism": 4} | fields)


def test_the_minimum_holds_again_once_none_runs_although_attempts_wait_for_nodes():
    story = Story(
        queue("default", preemption={"within_queue": "lower_priority"}),
        submit("elastic", 0, 1000, completions=8, min_parallelism=4),
        submit("all", 10, 100, resources={"cpu": 4}, priority=1),
        submit("most", 11, 5000, resources={"cpu": 3}, priority=1),
        nodes=nodes(cpu=4),
    )
    assert sorted(story.starts("elastic"))[4:8] == [5110] * 4


def test_an_index_that_backs_off_does_not_keep_the_others_below_the_minimum():
    rules = {"min_parallelism": 4, "backoff_limit": 3, "reschedule": {"delay": "1h"}}
    runs = {0: [{"exit_code": 1}, {}]}
    story = Story(submit("elastic", 0, 100, runs, completions=40, parallelism=4, **rules))
    assert sorted(story.starts("elastic"))[4:8] == [100] * 4
