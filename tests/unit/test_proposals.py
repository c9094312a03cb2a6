"""Quota and nodes, decided together."""

import json

import pytest
from msgspec.structs import replace

from klamm.admission.policy.nomination import SHORTLIST_PER_VICTIM
from klamm.runtime.partition import messages_in
from klamm.scheduler.publish import node_kinds
from klamm_schemas.codec import decode
from klamm_schemas.private.messages import Envelope
from tests.support.stories import Story, define, nodes, queue, submit

LOWER = {"within_queue": "lower_priority"}
RECLAIM = {"reclaim_within_cohort": "any"}


def on(node):
    return {"node_selector": {"kubernetes.io/hostname": node}}


def long(job_id, at, cpu=1, name="q", **fields):
    return submit(job_id, at, 10_000, queue=name, resources={"cpu": cpu}, **fields)


def test_of_a_sweep_the_attempts_go_whose_node_is_needed():
    story = Story(
        queue("q", cpu=4, preemption=LOWER),
        long("sweep", 0, completions=4),
        long("urgent", 10, cpu=2, priority=1, **on("n-0")),
        nodes=nodes(2, cpu=2),
        until=20,
    )
    preempted = [(a.index, a.node) for a in story["sweep"].attempts if a.state == "preempted"]
    assert (preempted, story.starts("urgent")) == ([(0, "n-0"), (1, "n-0")], [10])


@pytest.mark.parametrize("cpu", [8, None], ids=["for quota", "for nodes"])
def test_one_large_victim_goes_rather_than_several_small_ones(cpu):
    story = Story(
        queue("q", cpu=cpu, preemption=LOWER),
        long("large", 0, cpu=4),
        long("small", 5, completions=4),
        long("urgent", 10, cpu=4, priority=1),
        nodes=nodes(cpu=8),
        until=20,
    )
    assert (story.preempted(), story.starts("urgent")) == (["large"], [10])


def test_a_gang_preempts_on_as_many_nodes_as_it_needs_and_no_borrower_beyond_its_debt():
    story = Story(
        queue("owner", cpu=4, cohort="lab", preemption=RECLAIM),
        queue("guest", cpu=4, cohort="lab"),
        *(long(f"guest-{n}", n, name="guest", **on(f"n-{n % 4}")) for n in range(8)),
        long("gang", 10, cpu=2, name="owner", completions=2, gang=True),
        nodes=nodes(4, cpu=2),
        until=20,
    )
    assert story.starts("gang") == [10, 10]
    assert story.preempted() == ["guest-2", "guest-3", "guest-6", "guest-7"]


def test_nobody_is_preempted_for_a_hostname_that_no_node_has():
    story = Story(
        queue("q", cpu=1, preemption=LOWER),
        long("low", 0),
        long("mistyped", 10, priority=1, **on("nowhere")),
        long("urgent", 20, priority=1),
        until=30,
    )
    assert (story.preempted(), story.starts("urgent")) == (["low"], [20])


def test_a_refused_job_preempts_once_its_node_could_be_cleared():
    story = Story(
        queue("q", cpu=2, preemption=LOWER),
        submit("stranger", 0, 100, **on("n-0")),
        long("low", 1, **on("n-0")),
        long("urgent", 10, cpu=2, priority=1, **on("n-0")),
        nodes=nodes(cpu=2),
        until=200,
    )
    assert (story.preempted(), story.starts("urgent")) == (["low"], [100])


def test_an_attempt_that_is_about_to_end_is_left_to():
    story = Story(
        queue("q", cpu=1, preemption=LOWER),
        submit("earlier", 0, 1000, queue="q"),
        submit("low", 1001, 1000, queue="q"),
        submit("urgent", 1995, queue="q", priority=1),
    )
    assert (story.preempted(), story.starts("urgent")) == ([], [2001])


def test_a_job_moves_to_the_flavor_whose_nodes_come_free():
    flavors = [{"name": name, "quota": {"cpu": {"nominal": 4}}} for name in "xy"]
    story = Story(
        *(define("flavor", name, pool=name) for name in "xy"),
        *(queue(f"on-{name}", pool=name) for name in "xy"),
        define("queue", "q", flavors=flavors),
        long("fills-x", 0, name="on-x"),
        submit("fills-y", 0, 100, queue="on-y"),
        submit("job", 1, queue="q"),
        nodes=nodes(name="x", pool="x", cpu=1) + nodes(name="y", pool="y", cpu=1),
        until=200,
    )
    assert (story.starts("job"), story["job"].attempts[0].node) == ([100], "y-0")


@pytest.mark.parametrize(("timeout", "starts"), [(30, [20, 100]), (500, [110, 100])])
def test_quota_is_lent_only_to_work_that_is_over_before_the_lender_has_nodes(timeout, starts):
    story = Story(
        queue("q", cpu=2),
        submit("stranger", 0, 100, timeout=100),
        submit("lender", 10, 10, queue="q", resources={"cpu": 2}, **on("n-0")),
        submit("small", 20, 10, queue="q", timeout=timeout, **on("other-0")),
        nodes=nodes(cpu=2) + nodes(name="other", cpu=4),
    )
    assert story.starts("small") + story.starts("lender") == starts


@pytest.mark.parametrize("at", [15, 200])
def test_a_job_with_a_long_timeout_gets_no_loan_though_its_like_were_short(at):
    story = Story(
        queue("q", cpu=2),
        submit("stranger", 0, 3000, timeout=3001, **on("n-0")),
        submit("lender", 10, 10, queue="q", resources={"cpu": 2}, **on("n-0")),
        submit("short", 20, 100, queue="q", timeout=110, **on("o-0")),
        submit("slow", at, "1d", queue="q", timeout="2d", **on("o-0")),
        nodes=nodes(cpu=2) + nodes(name="o", cpu=4),
    )
    assert [story.starts(name) for name in ("short", "lender", "slow")] == [[20], [3000], [3010]]


def test_beside_a_scheduler_of_the_first_release_admission_decides_alone(monkeypatch):
    kinds_of = node_kinds.kinds_of

    def as_released(pool, specs):
        return replace(kinds_of(pool, specs), answers_proposals=False)

    monkeypatch.setattr(node_kinds, "kinds_of", as_released)
    monkeypatch.setattr("klamm.admission.handlers.proposals.propose", None)
    story = Story(
        queue("q", cpu=1, preemption=LOWER),
        long("low", 0),
        long("urgent", 10, priority=1),
        until=20,
    )
    assert (story.preempted(), story.starts("urgent")) == (["low"], [10])


def test_with_room_to_spare_nothing_is_asked_or_told(monkeypatch):
    monkeypatch.setattr("klamm.admission.handlers.proposals.propose", None)
    monkeypatch.setattr("klamm.scheduler.publish.shortages.WaitingForNodes", None)
    flavors = [{"name": name, "quota": {"cpu": {"nominal": 40}}} for name in "xy"]
    story = Story(
        *(define("flavor", name) for name in "xy"),
        define("queue", "q", flavors=flavors, preemption=LOWER),
        *(submit(f"job-{n}", n, 5, queue="q", completions=4, priority=n) for n in range(10)),
    )
    assert [story.starts(job.id)[0] for job in story.jobs] == list(range(10))


def test_an_extra_of_a_later_release_is_passed_over():
    extras = [{"type": "novelty"}, {"type": "pool_changed", "pool": "p"}]
    envelope = {"sender": "scheduler/0", "seq": 1, "messages": [], "extras": extras}
    (known,) = messages_in(decode(Envelope, json.dumps(envelope)))
    assert known.pool == "p"


def test_a_victim_is_found_far_down_the_list_of_candidates():
    newer = (long(f"newer-{n}", 1, **on("wide")) for n in range(2 * SHORTLIST_PER_VICTIM))
    wide = [{"name": "wide", "numbered": False, "resources": {"cpu": 2 * SHORTLIST_PER_VICTIM}}]
    story = Story(
        queue("q", cpu=2 * SHORTLIST_PER_VICTIM + 1, preemption=LOWER),
        long("oldest", 0, **on("n-0")),
        *newer,
        long("urgent", 10, priority=1, **on("n-0")),
        nodes=nodes(cpu=1) + wide,
        until=20,
    )
    assert (story.preempted(), story.starts("urgent")) == (["oldest"], [10])
