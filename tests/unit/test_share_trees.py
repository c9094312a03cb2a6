"""Shares that are divided level by level, and past use that counts toward them."""

from collections import Counter
from random import Random

import pytest

from klamm.view.catalog import Catalog
from tests.support.stories import Story, define, nodes, order, queue, seconds, submit

HOUR = 3600
FAIR = {"for_fair_share": True}


def running(story, at):
    """By the first word of the job's queue."""
    counts = Counter()
    for job in story.jobs:
        for attempt in job.attempts:
            has_ended = attempt.ended_at and seconds(attempt.ended_at) <= at
            if attempt.started_at and seconds(attempt.started_at) <= at and not has_ended:
                counts[job.queue.partition("-")[0]] += int(job.resources["cpu"])
    return counts


def two_teams(small, large, parent="lab", **fields):
    yield define("cohort", "small", parent=parent, weight=1)
    yield define("cohort", "large", parent=parent, weight=2)
    for team, count in (("small", small), ("large", large)):
        yield from (queue(f"{team}-{n}", cohort=team, **fields) for n in range(count))


@pytest.mark.parametrize(("small", "large"), [(1, 1), (40, 1), (1, 40)])
@pytest.mark.parametrize("parent", ["lab", None])
def test_a_team_gains_nothing_by_more_queues(small, large, parent):
    random, steps = Random(0), list(two_teams(small, large, parent))
    for team, count in (("small", small), ("large", large)):
        for n in range(240):
            cpu = {"cpu": random.choice([1, 1, 2])}
            name, duration = f"{team}-{n % count}", random.randint(100, 300)
            steps.append(submit(f"{team}-job-{n}", 1, duration, queue=name, resources=cpu))
    # After ten minutes, a queue that has not been served goes ahead of the shares once.
    story = Story(*steps, nodes=nodes(6, cpu=16), until=600)
    total = sum((running(story, at) for at in range(200, 600, 20)), Counter())
    assert total["small"] / total.total() == pytest.approx(1 / 3, rel=0.03)


def test_without_a_weight_the_cohorts_do_not_count():
    names = ["one-0", "two-0", "two-1", "two-2"]
    steps = [queue(name, cohort=name[:3]) for name in names]
    steps += [submit(name, 1, 100, queue=name, completions=99) for name in names]
    assert running(Story(*steps, nodes=nodes(cpu=12), until=5), 2) == {"one": 3, "two": 9}


def test_each_level_divides_its_own_part_and_a_higher_priority_still_goes_first():
    steps = [define("cohort", "deep", parent="large", weight=3), *two_teams(1, 1)]
    steps += [queue("deep-0", cohort="deep"), queue("outside")]
    names = ["small-0", "large-0", "deep-0", "outside"]
    steps += [submit(name, 1, 100, queue=name, completions=99) for name in names]
    story = Story(*steps, nodes=nodes(cpu=24), until=5)
    assert running(story, 2) == {"outside": 12, "small": 4, "large": 2, "deep": 6}
    shares = {
        q.name: s.shares[0].fair_share for q, s in Catalog(story.catalog).queues(0) if s.shares
    }
    assert shares == pytest.approx(
        {name: running(story, 2)[name.partition("-")[0]] / 24 for name in names}
    )
    urgent = submit("urgent", 1, 100, queue="large-0", completions=24, priority=1)
    assert running(Story(*steps, urgent, nodes=nodes(cpu=24), until=5), 2) == {"large": 24}


def test_cohorts_with_equal_shares_take_turns_on_one_node():
    steps = [define("cohort", name, weight=1) for name in "ab"] + [
        queue(name, cohort=name) for name in "ab"
    ]
    steps += [submit(f"{name}{n}", 1, 10, queue=name) for name in "ab" for n in range(3)]
    story = Story(*steps, nodes=nodes(cpu=1))
    assert [job.queue for job in sorted(story.jobs, key=lambda j: j.finished_at)] == [*"ababab"]


def test_preemption_and_explain_go_by_the_same_tree():
    steps = list(two_teams(4, 1, preemption=FAIR))
    steps += [submit(f"job-{n}", 1, 900, queue=f"small-{n}", completions=30) for n in range(4)]
    steps += [
        submit("late", 10, 900, queue="large-0", completions=30),
        order("explain", "late", 50),
    ]
    story = Story(*steps, nodes=nodes(cpu=24), until=500)
    assert running(story, 20) == running(story, 499) == {"small": 8, "large": 16}
    assert Counter(story.preempted()) == {f"job-{n}": 4 for n in range(4)}
    found = story.of_type("explained")[0]["explanation"]["nodes"]
    assert (found["share"], found["fair_share"]) == pytest.approx((2 / 3, 2 / 3))
    assert [(c["name"], c["fair_share"]) for c in found["cohorts"]] == [
        ("large", 2 / 3),
        ("lab", 1),
    ]


def after_a_busy_spell(pause, *more, later="busy", **fields):
    """Queue `busy` has the pool for an hour. After the pause, it and `idle` both want all of it."""
    start = HOUR + pause
    return Story(
        *(more or (queue(name, **fields) for name in ("busy", "idle"))),
        submit("earlier", 0, HOUR, queue="busy", completions=20),
        submit("heavy", start, 600, queue=later, completions=2000),
        submit("light", start, 600, queue="idle", completions=2000),
        order("explain", "heavy", start + 1),
        nodes=nodes(cpu=20),
        until=start + 4 * HOUR,
    ), start


def test_a_queue_that_was_idle_catches_up_and_then_they_share_alike():
    story, start = after_a_busy_spell(1, half_life="1h")
    assert running(story, start + 1)["idle"] >= 18
    assert running(story, start + 4 * HOUR - 1) == {"busy": 10, "idle": 10}
    found = story.of_type("explained")[0]["explanation"]["nodes"]
    assert found["share"] <= 0.1
    assert found["share_with_past_use"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("pause", "fields"), [(1, {}), (10 * HOUR, {"half_life": "1h"})])
def test_use_that_has_faded_or_has_no_half_life_counts_for_nothing(pause, fields):
    story, start = after_a_busy_spell(pause, **fields)
    assert running(story, start + 1) == {"busy": 10, "idle": 10}


def test_a_team_does_not_shed_its_past_with_a_new_queue():
    definitions = [define("cohort", name, weight=1) for name in ("one", "two")]
    teams = {"busy": "one", "fresh": "one", "idle": "two"}
    definitions += [queue(name, cohort=team, half_life="1h") for name, team in teams.items()]
    story, start = after_a_busy_spell(1, *definitions, later="fresh")
    assert running(story, start + 1)["idle"] >= 18


def test_steady_use_counts_the_same_with_a_half_life_as_without():
    steps = [queue("with", half_life="10m"), queue("without")]
    steps += [submit(name, 0, 300, queue=name, completions=999) for name in ("with", "without")]
    story = Story(*steps, nodes=nodes(cpu=20), until="2h")
    assert running(story, 10) == running(story, 2 * HOUR - 1) == {"with": 10, "without": 10}


@pytest.mark.parametrize("cpus", [1, 3])
def test_time_alone_does_not_make_queues_preempt_each_other_by_turns(cpus):
    steps = [queue(name, half_life="1h", preemption=FAIR) for name in "ab"]
    steps += [submit(name, 1, 99 * HOUR, queue=name, completions=9) for name in "ab"]
    assert Story(*steps, nodes=nodes(cpu=cpus), until="12h").preempted() == []


def test_past_use_decides_who_may_preempt():
    steps = [queue(name, half_life="1h", preemption=FAIR) for name in ("busy", "idle")]
    steps.append(submit("heavy", 0, 99 * HOUR, queue="busy", completions=20))
    steps.append(submit("light", HOUR, 99 * HOUR, queue="idle", completions=20))
    story = Story(*steps, nodes=nodes(cpu=20), until="9h")
    assert running(story, HOUR + 1)["idle"] >= 18
    assert running(story, 9 * HOUR - 1) == {"busy": 10, "idle": 10}
    assert story.preempted().count("heavy") <= 20


def test_a_team_does_not_shed_its_past_use_by_moving_to_a_new_queue():
    def team(name, cohort):
        return queue(name, cohort=cohort, half_life="1d", preemption={"for_fair_share": True})

    story = Story(
        *(define("cohort", name, parent="lab", weight=1) for name in ("one", "two")),
        *(team("old", "one"), team("new", "one"), team("other", "two")),
        submit("past", 0, "1d", queue="old", completions=20),
        submit("heavy", 86_401, "9d", queue="new", completions=20),
        submit("light", 86_460, "9d", queue="other", completions=20),
        nodes=nodes(cpu=20),
        until=87_000,
    )
    assert story["light"].running > 15
