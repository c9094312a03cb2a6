from collections import Counter
from random import Random

import pytest

from tests.support.stories import Story, nodes, queue, seconds, submit

WEIGHTS = {"one": 1, "two": 2, "three": 3}


def shares(story, cpus, begin_s, end_s):
    used = Counter()
    for job in story.jobs:
        for attempt in (a for a in job.attempts if a.started_at):
            ended = seconds(attempt.ended_at) if attempt.ended_at else end_s
            overlap = min(ended, end_s) - max(seconds(attempt.started_at), begin_s)
            used[job.queue] += cpus[job.id] * max(0, overlap)
    return {name: amount / used.total() for name, amount in used.items()}


@pytest.mark.parametrize("preempts", [False, True])
@pytest.mark.parametrize("sizes", [[1], [1, 2, 4]])
def test_queues_under_full_load_settle_at_their_weights(sizes, preempts):
    random, cpus = Random(1), {}
    steps = [
        queue(n, weight=w, preemption={"for_fair_share": preempts}) for n, w in WEIGHTS.items()
    ]
    for at, name in enumerate(WEIGHTS):
        for number in range(120):
            size = cpus[f"{name}-{number}"] = random.choice(sizes)
            fields = {"queue": name, "resources": {"cpu": size}, "completions": 16}
            steps.append(submit(f"{name}-{number}", at, random.randint(20, 100), **fields))
    found = shares(Story(*steps, nodes=nodes(24, cpu=8), until=600), cpus, 200, 600)
    assert found == pytest.approx({name: w / 6 for name, w in WEIGHTS.items()}, rel=0.05)


def test_each_queue_is_measured_by_the_resource_of_which_it_has_the_most():
    """The example of Ghodsi et al., "Dominant Resource Fairness" (NSDI 2011)."""
    story = Story(
        queue("a"),
        queue("b"),
        submit("a", queue="a", completions=9, resources={"cpu": 1, "memory": 4}),
        submit("b", queue="b", completions=9, resources={"cpu": 3, "memory": 1}),
        nodes=nodes(cpu=9, memory=18),
        until=0.5,
    )
    assert (story["a"].running, story["b"].running) == (3, 2)


def test_what_a_queue_does_not_want_goes_to_the_others_and_last_to_a_weight_of_nothing():
    def running(wanted):
        story = Story(
            queue("idle", weight=0),
            queue("small", weight=10),
            queue("large"),
            submit("idle", queue="idle", completions=9),
            submit("small", queue="small"),
            submit("large", queue="large", completions=wanted),
            nodes=nodes(cpu=6),
            until=0.5,
        )
        return [job.running for job in story.jobs]

    assert (running(9), running(3)) == ([0, 1, 5], [2, 1, 3])


def test_priority_goes_before_share():
    story = Story(
        queue("a"),
        queue("b"),
        submit("a", queue="a", completions=4),
        submit("b", queue="b", completions=4, priority=1),
        nodes=nodes(cpu=4),
    )
    assert (story.starts("a"), story.starts("b")) == ([1] * 4, [0] * 4)
