"""The rules that several cores share."""

from collections import Counter
from types import SimpleNamespace

import pytest

from klamm.model import filters, preemption
from klamm.model.what_if import WhatIf
from klamm_schemas.queue import Preemption
from tests.support.stories import Story, nodes, order, queue, submit

PREEMPTOR = SimpleNamespace(priority=1, arrival=1)
VICTIMS = {
    "lower": SimpleNamespace(priority=0, arrival=0),
    "older": SimpleNamespace(priority=1, arrival=0),
    "newer": SimpleNamespace(priority=1, arrival=2),
    "higher": SimpleNamespace(priority=2, arrival=2),
}


def victims_under(rule):
    return [name for name, victim in VICTIMS.items() if preemption.allows(rule, PREEMPTOR, victim)]


@pytest.mark.parametrize(
    ("field", "value", "for_quota", "for_nodes", "when_reclaiming_nodes"),
    [
        ("within_queue", "never", "", "", ""),
        ("within_queue", "lower_priority", "lower", "lower", "lower"),
        ("within_queue", "lower_or_newer_equal_priority", "lower newer", "lower", "lower"),
        ("reclaim_within_cohort", "never", "", "", ""),
        ("reclaim_within_cohort", "lower_priority", "lower", "lower", "lower"),
        ("reclaim_within_cohort", "any", "lower older newer higher", "lower", "lower older newer"),
    ],
)
def test_who_may_preempt_whom(field, value, for_quota, for_nodes, when_reclaiming_nodes):
    policy, is_same_queue = Preemption(**{field: value}), field == "within_queue"
    on_quota = preemption.rule_for_quota(policy, is_same_queue=is_same_queue)
    on_nodes = preemption.rule_for_nodes(policy, is_same_queue=is_same_queue)
    reclaiming = preemption.rule_for_nodes(policy, is_same_queue=is_same_queue, is_reclaiming=True)
    assert victims_under(on_quota) == for_quota.split()
    assert victims_under(on_nodes) == for_nodes.split()
    assert victims_under(reclaiming) == when_reclaiming_nodes.split()


@pytest.mark.parametrize("resource", ["cpu", "pods"])
def test_attempts_within_a_nominal_quota_are_spared_for_fair_share(resource):
    story = Story(
        queue("owner", quota={resource: {"nominal": 4}}),
        queue("late", preemption={"for_fair_share": True}),
        submit("first", 0, 100, queue="owner", completions=4),
        submit("second", 10, 100, queue="late"),
        nodes=nodes(cpu=4),
    )
    assert (story.preempted(), story.starts("second")) == ([], [100])


def test_one_filter_is_all_that_placement_admission_and_explain_need(monkeypatch):
    def not_on_spot(node, needs):
        return "a node that is not spot" if "spot" in node.labels else None

    monkeypatch.setattr(filters, "FILTERS", [*filters.FILTERS, not_on_spot])
    story = Story(
        queue("q", cpu=4, preemption={"within_queue": "lower_priority"}),
        submit("small", 0, 100, queue="q"),
        submit("needs-quota", 1, queue="q", priority=1, resources={"cpu": 4}),
        submit("needs-a-node", 1, resources={"cpu": 4}),
        order("explain", "needs-a-node", 2),
        nodes=nodes(name="spot", cpu=1, labels={"spot": "y"})
        + nodes(name="big-spot", cpu=4, labels={"spot": "y"})
        + nodes(name="steady", cpu=2),
        until=5,
    )
    assert story["small"].attempts[0].node == "steady-0"
    assert story.preempted() == []
    assert "a node that is not spot" in story["needs-a-node"].message
    (explanation,) = story.simulation.explanations
    assert explanation.nodes.faults == {"it needs cpu 4": 2, "it needs a node that is not spot": 1}


def test_what_was_tried_is_rolled_back_even_after_an_error():
    used, log = Counter(cpu=1), []

    def charge(name, amount):
        used[name] += amount

    def try_and_fail():
        with WhatIf() as what_if:
            what_if.on_rollback(lambda: log.append(used["cpu"]))
            what_if.add(charge, "cpu", 5)
            what_if.add(charge, "cpu", -2)
            raise LookupError(used["cpu"])

    with pytest.raises(LookupError, match="4"):
        try_and_fail()
    assert (used["cpu"], log) == (1, [1])
