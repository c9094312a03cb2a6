"""Once a budget is spent, new attempts wait and running ones finish, until it renews."""

import pytest

from klamm.local.scripted import START_MS
from klamm.model.budgets import period_around
from klamm.view.catalog import Catalog
from klamm_schemas.durations import format_instant, parse_instant, to_epoch_ms
from klamm_schemas.topics import ASSIGNED_QUEUES, PLACEMENTS
from tests.support.stories import Story, cpus, define, nodes, order, queue, submit

HOUR, DAY = 3600, 86_400


def budgeted(at=0, per="day", hours=None, **fields):
    return queue("default", at, budget={"hours": hours or {"cpu": 2}, "per": per}, **fields)


def test_running_attempts_finish_and_the_rest_wait_until_it_renews():
    steps = [budgeted(), submit("sweep", 0, 0.75 * HOUR, completions=6, parallelism=2)]
    steps += [submit("late", 2 * HOUR), order("explain", "late", 3 * HOUR)]
    story = Story(*steps)
    assert story.starts("sweep") == [0, 0, 0.75 * HOUR, 0.75 * HOUR, DAY, DAY]
    assert (set(story.states("sweep")), story.starts("late")) == ({"succeeded"}, [DAY])
    explanation = story.of_type("explained")[0]["explanation"]
    assert (explanation["reason"], explanation["estimated_start_at"]) == (
        "BudgetSpent",
        "2026-01-02T00:00:00.000Z",
    )
    (budget,) = explanation["quota"]["budget"]
    assert (budget["spent_hours"], budget["left_hours"]) == (3, 0)
    assert Story(*steps, until="4h")["sweep"].reason == "BudgetSpent"


def test_it_is_spent_to_the_millisecond_while_nothing_else_happens():
    story = Story(
        budgeted(),
        submit("long", 0, 5 * HOUR),
        submit("in", 2 * HOUR - 0.002, 0),
        submit("out", 2 * HOUR),
    )
    assert (story.starts("in"), story.starts("out")) == ([2 * HOUR - 0.002], [DAY])


def test_the_view_knows_what_is_left_at_any_time():
    story = Story(budgeted(), submit("long", 0, 5 * HOUR), until=60)
    ((_, status),) = Catalog(story.catalog).queues(START_MS + 1800_000)
    assert [(use.resource, use.hours, use.left_hours) for use in status.budget] == [("cpu", 2, 1.5)]


def test_waiting_for_nodes_spends_nothing_and_a_waiting_attempt_is_taken_back():
    story = Story(
        budgeted(),
        queue("other"),
        submit("hog", 0, 9 * HOUR, queue="other"),
        submit("first", 1, 3 * HOUR),
        submit("second", 2),
        nodes=nodes(cpu=1),
    )
    assert (story.starts("first"), story.starts("second")) == ([9 * HOUR], [DAY])


def test_only_the_jobs_that_need_the_spent_resource_wait_even_in_a_strict_queue():
    story = Story(
        budgeted(hours={"gpu": 1}, strategy="strict_fifo"),
        *(submit(name, at, HOUR, resources={"gpu": 1}) for name, at in (("a", 0), ("b", 2 * HOUR))),
        submit("plain", 3 * HOUR),
        nodes=nodes(cpu=8, gpu=2),
    )
    assert (story.starts("b"), story.starts("plain")) == ([DAY], [3 * HOUR])


def test_all_the_pools_of_a_queue_spend_one_budget():
    flavors = [{"name": name, "quota": cpus(1)} for name in ("near", "far")]
    story = Story(
        define("flavor", "near"),
        define("flavor", "far", pool="far"),
        budgeted(flavors=flavors),
        *(submit(f"job-{n}", 0, 1.25 * HOUR) for n in range(3)),
        nodes=nodes(cpu=1) + nodes(name="far", pool="far", cpu=1),
    )
    assert [story.starts(f"job-{n}") for n in range(3)] == [[0], [0], [DAY]]


def test_a_spent_queue_lends_its_quota():
    story = Story(
        budgeted(cpu=4, cohort="lab"),
        queue("other", cpu=0, cohort="lab"),
        submit("sweep", 0, HOUR, completions=8),
        submit("borrower", 2 * HOUR, queue="other", resources={"cpu": 4}),
    )
    assert story.starts("borrower") == [2 * HOUR]


def test_a_higher_budget_lets_a_sweep_go_on_beside_an_attempt_that_still_runs():
    sweep = submit("sweep", 0, HOUR, {0: [{"duration": "20h"}]}, completions=4, parallelism=2)
    story = Story(budgeted(), sweep, budgeted(5 * HOUR, hours={"cpu": 100}))
    assert story.starts("sweep") == [0, 0, 5 * HOUR, 6 * HOUR]


def test_an_attempt_that_runs_over_midnight_spends_the_next_day_too():
    story = Story(
        budgeted(),
        submit("long", DAY - HOUR, 4 * HOUR),
        submit("a", DAY + HOUR),
        submit("b", DAY + 2 * HOUR),
    )
    assert (story.starts("a"), story.starts("b")) == ([DAY + HOUR], [2 * DAY])


def test_another_period_or_another_cohort_keeps_what_was_spent():
    story = Story(
        budgeted(),
        submit("first", 0, 2 * HOUR),
        budgeted(DAY + 1, per="month", cohort="lab"),
        submit("second", DAY + 2),
    )
    assert story.starts("second") == [31 * DAY]


def test_without_its_budget_a_queue_goes_on_and_leaves_no_record():
    story = Story(
        budgeted(),
        submit("first", 0, 2 * HOUR),
        submit("second", 3 * HOUR),
        queue("default", 4 * HOUR),
    )
    assert story.starts("second") == [4 * HOUR]
    keys = [*story.stored(ASSIGNED_QUEUES), *story.stored(PLACEMENTS)]
    assert not [key for key in keys if key.startswith(("~budget", "~past-use"))]


def test_a_budget_of_nothing_never_renews():
    assert Story(budgeted(hours={"cpu": 0}), submit("a", 1))["a"].reason == "BudgetSpent"


@pytest.mark.parametrize(
    ("time", "per", "start", "end"),
    [
        ("2028-02-29T23:59:59.999Z", "month", "2028-02-01", "2028-03-01"),
        ("2026-12-31T00:00Z", "month", "2026-12-01", "2027-01-01"),
        ("2026-01-04T23:00Z", "week", "2025-12-29", "2026-01-05"),
        ("2026-01-05T00:00Z", "day", "2026-01-05", "2026-01-06"),
    ],
)
def test_periods_are_those_of_the_calendar(time, per, start, end):
    found = period_around(to_epoch_ms(parse_instant(time)), per)
    assert [*map(format_instant, found)] == [f"{day}T00:00:00.000Z" for day in (start, end)]


def test_a_spent_budget_keeps_no_quota_from_other_queues():
    budget = {"hours": {"cpu": 1}, "per": "month"}
    story = Story(
        queue("a", cpu=4, cohort="c", budget=budget),
        queue("b", cpu=4, cohort="c"),
        submit("long", 0, "100h", queue="a"),
        submit("big", 7200, "1h", queue="b", resources={"cpu": 8}),
        submit("tiny", 10_800, 60, queue="b", timeout=60),
    )
    assert story.starts("tiny") == [10_800]


def test_a_sweep_goes_on_at_the_renewal_although_a_large_job_waits_for_its_slots():
    story = Story(
        queue("own", cpu=8, cohort="c", budget={"hours": {"cpu": 30}, "per": "day"}),
        queue("guest", cpu=0, cohort="c"),
        submit("sweep", 0, "5h", {0: [{"duration": "100h"}]}, queue="own", completions=16),
        submit("big", 21_600, "1h", queue="guest", resources={"cpu": 8}),
    )
    assert sorted(story.starts("sweep"))[8] == 86_400


def test_a_job_that_is_asked_to_yield_still_starts_nothing_on_a_budget_spent_in_two_pools():
    flavors = [{"name": "one", "quota": cpus(0)}, {"name": "two", "quota": cpus(4)}]
    budget = {"hours": {"cpu": 6}, "per": "month"}
    story = Story(
        *(define("flavor", name, pool=name, node_labels={"in": name}) for name in ("one", "two")),
        define("queue", "a", cohort="c", budget=budget, flavors=flavors),
        define("queue", "b", cohort="c", flavors=[{"name": "one", "quota": cpus(4)}]),
        submit(
            "sweep", 0, HOUR, queue="a", completions=8, parallelism=4, node_selector={"in": "one"}
        ),
        submit("other", 0, HOUR, queue="a", resources={"cpu": 4}, node_selector={"in": "two"}),
        submit("owner", 3000, 100, queue="b"),
        nodes=[node for n in ("one", "two") for node in nodes(1, n, {"in": n}, pool=n, cpu=8)],
        until=DAY,
    )
    assert (story.starts("sweep"), story.starts("owner")) == ([0] * 4, [HOUR])
