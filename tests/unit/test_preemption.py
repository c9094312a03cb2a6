"""Both services preempt: admission for quota, and the scheduler for nodes."""

import json

import pytest
from msgspec.structs import replace

from klamm.executor.agent import Agent
from klamm.local import scripted
from klamm_schemas.private.leases import Start
from klamm_schemas.topics import ASSIGNED_QUEUES
from tests.support.stories import Story, nodes, queue, seconds, submit

LOWER = {"within_queue": "lower_priority"}
FAIR = {"for_fair_share": True}


@pytest.fixture(params=["quota", "nodes"])
def tight(request):
    """Tells a story in which queue q can run four CPUs, for the one reason or the other."""

    def tell(*steps, preemption=LOWER, until=None, **fields):
        quota, size = (4, 64) if request.param == "quota" else (None, 4)
        first = queue("q", cpu=quota, preemption=preemption, **fields)
        return Story(first, *steps, nodes=nodes(cpu=size), until=until)

    return tell


def job(job_id, at=0, cpu=1, priority=0, duration=100, **fields):
    fields = {"queue": "q", "resources": {"cpu": cpu}, "priority": priority} | fields
    return submit(job_id, at=at, duration=duration, **fields)


def test_a_victim_runs_again_at_no_cost_and_knows_who_preempted_it(tight):
    story = tight(job("low", cpu=4), job("high", at=10, cpu=4, priority=1, duration=5))
    assert (story.states("low"), story.starts("low")) == (["preempted", "succeeded"], [0, 15])
    assert (story["low"].failed, story.starts("high")) == (0, [10])
    assert "job high" in story["low"].attempts[0].message


def test_nobody_is_preempted_without_a_policy_or_by_an_equal(tight):
    assert not tight(job("a", cpu=4), job("b", at=1, priority=9), preemption=None).preempted()
    assert not tight(job("a", cpu=4), job("b", at=1)).preempted()


def test_the_victim_is_the_one_that_has_done_the_least(tight):
    story = tight(*(job(f"low-{n}", at=n) for n in range(4)), job("high", at=10, priority=1))
    assert story.preempted() == ["low-3"]


def test_a_wide_job_loses_only_the_attempts_that_are_needed(tight):
    story = tight(job("wide", completions=4), job("high", at=10, cpu=2, priority=1))
    assert story.preempted() == ["wide"] * 2


def test_a_job_that_is_not_preemptible_is_spared_and_nobody_goes_in_vain(tight):
    story = tight(
        job("sturdy", cpu=2, preemptible=False),
        job("frail", cpu=2),
        job("high", at=1, cpu=3, priority=1),
    )
    assert (story.preempted(), story.starts("high")) == ([], [100])


def test_a_victim_first_has_its_min_runtime(tight):
    story = tight(job("low", at=5, cpu=4), job("high", at=10, priority=1), min_runtime=30)
    assert (seconds(story["low"].attempts[0].ended_at), story.starts("high")) == (35, [35])


def test_min_runtime_counts_from_the_start_of_the_attempt_and_not_from_admission():
    story = Story(
        queue("q", cpu=1, preemption=LOWER, min_runtime=30),
        job("low", completions=2, duration=50),
        job("high", at=55, priority=1),
    )
    assert (story.states("low")[1], story.starts("high")) == ("preempted", [80])


def test_a_node_whose_clock_is_ahead_does_not_shield_its_attempts(tight, monkeypatch):
    day_ms = 86_400_000
    monkeypatch.setattr(scripted, "Start", lambda attempt, at_ms: Start(attempt, at_ms + day_ms))
    ended = Agent.ended
    monkeypatch.setattr(
        Agent, "ended", lambda agent, end: ended(agent, replace(end, at_ms=end.at_ms + day_ms))
    )
    story = tight(job("low", cpu=4), job("high", at=10, priority=1), min_runtime=30)
    assert (seconds(story["low"].attempts[0].ended_at), story.starts("high")) == (30, [30])


def test_a_gang_is_preempted_as_one(tight):
    story = tight(job("gang", completions=3, gang=True), job("high", at=10, cpu=2, priority=1))
    assert story.states("gang") == ["preempted", "succeeded"] * 3
    assert (story["gang"].failed, story.starts("gang")) == (0, [0, 110] * 3)


def test_a_gang_preempts_for_all_of_its_members(tight):
    story = tight(
        job("wide", completions=4), job("gang", at=10, priority=1, completions=3, gang=True)
    )
    assert (story.preempted(), story.starts("gang")) == (["wide"] * 3, [10] * 3)


def test_an_older_job_takes_quota_from_a_newer_equal_only_under_that_policy():
    def victims(policy):
        return Story(
            queue("q", cpu=4, preemption={"within_queue": policy}),
            job("first", cpu=2, duration=10),
            job("old", at=1, cpu=4),
            job("new", at=2, cpu=2),
        ).preempted()

    assert (victims("lower_priority"), victims("lower_or_newer_equal_priority")) == ([], ["new"])


def test_growth_preempts_as_a_first_slot_does():
    story = Story(
        queue("q", cpu=2, preemption=LOWER),
        job("low"),
        job("wide", at=1, priority=1, completions=2),
    )
    assert (story.preempted(), story.starts("wide")) == (["low"], [1, 1])


def test_a_preemptor_does_not_wait_for_slots_that_are_being_yielded_slowly():
    story = Story(
        queue("q", cpu=4, preemption=LOWER),
        job("sweep", completions=40, duration=1000),
        job("eager", at=1, completions=40, duration=1000),
        job("urgent", at=2, priority=2),
        until=3,
    )
    assert (story.starts("urgent"), story.preempted()) == ([2], ["sweep"])


def test_nobody_is_preempted_on_nodes_where_the_job_would_not_fit_anyway():
    story = Story(
        queue("q", preemption=LOWER),
        *(job(f"peer-{n}", at=2 * n, priority=1) for n in range(2)),
        *(job(f"low-{n}", at=2 * n + 1) for n in range(2)),
        job("whole", at=10, cpu=2, priority=1),
        nodes=nodes(2, cpu=2),
        until=50,
    )
    assert story.preempted() == []


def test_a_higher_priority_takes_nodes_from_its_cohort_only():
    def victims(cohort):
        return Story(
            queue("q", cohort="lab", preemption={"reclaim_within_cohort": "lower_priority"}),
            queue("other", cohort=cohort),
            job("low", queue="other"),
            job("high", at=1, priority=1),
            nodes=nodes(cpu=1),
        ).preempted()

    assert (victims("lab"), victims("elsewhere")) == (["low"], [])


def fair_share(hog=None, late=None, **fields):
    story = Story(
        queue("hog", **hog or {}),
        queue("late", **{"preemption": FAIR} | (late or {})),
        submit("hog", queue="hog", completions=50, duration=1000, **fields),
        submit("late", at=10, queue="late", completions=50, duration=1000),
        nodes=nodes(3, cpu=4),
        until=500,
    )
    assert len(story.preempted()) == story["late"].running, "nobody went in vain"
    return story["hog"].running, story["late"].running


def test_a_queue_takes_back_its_fair_share_and_no_more():
    assert fair_share() == (6, 6)
    assert fair_share(hog={"preemption": FAIR}) == (6, 6)
    assert fair_share(late={"weight": 3}) == (3, 9)


def test_fair_share_needs_the_policy_and_spares_priority_and_what_is_not_preemptible():
    assert fair_share(late={"preemption": None}) == (12, 0)
    assert fair_share(priority=1) == fair_share(preemptible=False) == (12, 0)
    assert fair_share(hog={"min_runtime": 600}) == (12, 0)


def test_fair_share_spares_what_is_within_a_nominal_quota():
    story = Story(
        queue("hog", cpu=9, cohort="lab"),
        queue("lender", cpu=9, cohort="lab"),
        queue("late", preemption=FAIR),
        submit("hog", queue="hog", completions=12, duration=1000),
        submit("late", at=10, queue="late", completions=12, duration=1000),
        nodes=nodes(cpu=12),
        until=500,
    )
    assert (story["hog"].running, story["late"].running) == (9, 3)


def test_an_owner_takes_nodes_from_a_borrower_of_equal_priority_and_only_once():
    story = Story(
        queue("q", cpu=2, cohort="lab", preemption={"reclaim_within_cohort": "any"}),
        queue("guest", cpu=0, cohort="lab"),
        queue("lender", cpu=9, cohort="lab"),
        job("borrower", queue="guest", cpu=2),
        job("owner", at=1, cpu=2, completions=5, parallelism=1, duration=10),
        nodes=nodes(cpu=2),
    )
    assert (story.starts("owner"), story.preempted()) == ([1, 11, 21, 31, 41], ["borrower"])


def test_a_job_that_would_borrow_does_not_hurry_a_sweep_that_yields_to_it():
    story = Story(
        queue("q", cpu=0, cohort="lab", preemption={"reclaim_within_cohort": "any"}),
        queue("other", cpu=0, cohort="lab"),
        queue("lender", cpu=2, cohort="lab"),
        job("sweep", queue="other", completions=10),
        job("high", at=1, priority=1),
    )
    assert (story.starts("high"), story.preempted()) == ([100], [])


def test_policies_that_form_a_ring_come_to_rest():
    """`small` reclaims from `guest`, `large` preempts `small` and borrows, and `guest` may then
    preempt `large`."""
    greedy = LOWER | {
        "reclaim_within_cohort": "any",
        "borrow_within_cohort": {"policy": "lower_priority"},
    }
    story = Story(
        queue("q", cpu=3, cohort="lab", preemption=greedy),
        queue("other", cpu=2, cohort="lab", preemption=greedy),
        job("guest", queue="other", cpu=3, priority=2, duration="1d"),
        job("small", at=1, cpu=3, duration="1d"),
        job("large", at=2, cpu=4, priority=1, duration="1d"),
        until="1h",
    )
    records = (json.loads(v) for key, v in story.stored(ASSIGNED_QUEUES).items() if key[0] != "~")
    assert max(record["preemptions"] for record in records) == 3
    assert [job.state for job in story.jobs].count("running") == 1


@pytest.mark.parametrize("preemption", [None, LOWER])
def test_a_lower_priority_does_not_slip_in_between_two_indexes(tight, preemption):
    story = tight(
        job("high", cpu=4, priority=1, completions=3, parallelism=1),
        job("low", at=1),
        preemption=preemption,
    )
    assert (story.starts("high"), story.starts("low")) == ([0, 100, 200], [300])
