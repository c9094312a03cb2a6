import pytest

from tests.support.stories import Story, nodes, order, queue, submit

RUNNING = submit("running", resources={"cpu": 2}, duration=100, timeout=100)
LARGE = submit("large", at=1, resources={"cpu": 4})
BOUND = 3
"""The longest that a large job waits in these stories, in run times of the small ones."""


def small_and_large_start(*steps, **small):
    story = Story(*steps, LARGE, submit("small", at=2, duration=20, **small), nodes=nodes(cpu=4))
    return story.starts("small") + story.starts("large")


def test_a_job_passes_only_if_its_timeout_has_it_gone_in_time():
    assert small_and_large_start(RUNNING, timeout=98) == [2, 100]
    assert small_and_large_start(RUNNING, timeout=99) == [101, 100]
    assert small_and_large_start(RUNNING, timeout=98, stop_grace=31) == [101, 100]
    assert small_and_large_start(RUNNING) == [101, 100]


def test_others_use_the_room_while_nobody_knows_that_it_will_be_whole_soon():
    open_ended = submit("running", resources={"cpu": 2}, duration=100)
    assert small_and_large_start(open_ended) == [2, 100]


def test_a_higher_priority_is_not_held_back_by_a_reservation():
    assert small_and_large_start(RUNNING, priority=1) == [2, 100]


def test_a_reservation_ends_with_its_job():
    assert small_and_large_start(RUNNING, order("cancel", "large", at=10)) == [10]


def test_a_job_may_use_what_the_reserved_one_will_not_need():
    story = Story(
        submit("running", resources={"gpu": 1}, duration=100, timeout=100),
        submit("next", at=1, resources={"gpu": 1, "cpu": 2}),
        submit("plain", at=2, completions=4, duration=1000),
        nodes=nodes(cpu=5, gpu=1),
    )
    assert (story.starts("plain"), story.starts("next")) == ([2, 2, 2, 101], [100])


def test_the_node_that_is_sure_to_be_free_first_is_reserved_and_the_others_stay_open():
    story = Story(
        submit("long", resources={"cpu": 3}, duration=500, timeout=500),
        submit("short", resources={"cpu": 3}, duration=50, timeout=50),
        LARGE,
        submit("small", at=2, completions=2, duration=1000),
        nodes=nodes(2, cpu=4),
    )
    assert (story.starts("large"), story.starts("small")) == ([50], [2, 51])


@pytest.mark.parametrize("other_queue", [False, True])
@pytest.mark.parametrize("large", [{"resources": {"cpu": 4}}, {"completions": 6, "gang": True}])
def test_a_stream_of_small_jobs_cannot_starve_a_large_one(large, other_queue):
    name = "other" if other_queue else "default"
    stream = (submit(f"small-{n}", at=n, duration=10, queue=name) for n in range(200))
    story = Story(queue("other"), *stream, submit("large", at=7.5, **large), nodes=nodes(2, cpu=4))
    assert story.starts("large")[0] <= 7.5 + BOUND * 10


def stream(name="default", count=200, every=5, **fields):
    return [submit(f"small-{n}", every * n, 12, queue=name, **fields) for n in range(count)]


def test_nor_can_a_queue_that_always_has_the_lower_share_or_an_older_narrow_sweep():
    lasting = submit("lasting", resources={"cpu": 4}, duration="1d")
    story = Story(queue("other"), lasting, *stream("other"), LARGE, nodes=nodes(cpu=8), until=99)
    assert story.starts("large")[0] <= 1 + BOUND * 12
    sweep = submit("sweep", completions=99, parallelism=2, duration=10, runs={0: [{"duration": 5}]})
    assert Story(sweep, LARGE, nodes=nodes(cpu=4)).starts("large")[0] <= 1 + BOUND * 10


def test_a_reservation_goes_to_the_node_that_comes_free_and_not_to_the_emptiest():
    story = Story(
        submit("lasting", node_selector={"kubernetes.io/hostname": "n-0"}, duration="30d"),
        submit(
            "sweep",
            at=1,
            completions=3,
            duration=10,
            node_selector={"kubernetes.io/hostname": "n-1"},
        ),
        *(step | {"at": step["at"] + 5} for step in stream(count=300, every=4)),
        LARGE | {"at": 2},
        nodes=nodes(2, cpu=4),
        until="1h",
    )
    assert story.starts("large")[0] <= 2 + BOUND * 12


def test_jobs_that_need_different_nodes_each_get_a_reservation():
    def on(name):
        return {"node_selector": {"kubernetes.io/hostname": f"{name}-0"}}

    story = Story(
        submit("lasting", duration="1d", **on("x")),
        submit("stuck", resources={"cpu": 4}, **on("x")),
        *stream(**on("y")),
        submit("large", at=1, resources={"cpu": 4}, **on("y")),
        nodes=nodes(name="x", cpu=4) + nodes(name="y", cpu=4),
        until=99,
    )
    assert story.starts("large")[0] <= 1 + BOUND * 12
