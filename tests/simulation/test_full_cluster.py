"""The rules for a full cluster hold under random load and faults, and each check can fail."""

from collections import Counter
from math import inf

import pytest
from msgspec.structs import replace

from klamm.admission.handlers import decisions
from klamm.admission.policy import nomination
from klamm.admission.policy import reservations as quota_reservations
from klamm.admission.policy.preemption import VictimSearch
from klamm.admission.state.queues import QuotaTree
from klamm.model.backfill import Forecast
from klamm.scheduler.policy import backfill
from klamm.scheduler.policy import reservations as node_reservations
from klamm.scheduler.publish import node_kinds
from tests.simulation.full_cluster import (
    evictions_lead_to_starts,
    large_jobs_start_under_a_stream,
    owners_get_back_all_they_are_owed,
    room_decides_among_flavors,
    room_is_used_while_a_job_cannot_start,
    waiting_jobs_lend_their_quota,
)
from tests.simulation.seeds import SEEDS

RESERVATIONS = {"quota": quota_reservations, "nodes": node_reservations}

each_seed = pytest.mark.parametrize("seed", range(SEEDS))
each_limit = pytest.mark.parametrize("limit", RESERVATIONS)


@each_seed
@pytest.mark.parametrize("preemptors", [1, 4])
def test_no_eviction_without_a_start(seed, preemptors):
    evictions_lead_to_starts(seed, preemptors)


@pytest.mark.parametrize("seed", [80, 111])
def test_victims_that_stop_one_by_one_leave_their_quota_to_the_preemptor(seed, monkeypatch):
    evictions_lead_to_starts(seed, 4)
    monkeypatch.setattr(QuotaTree, "free_slots", lambda tree, _, *what: tree.actual.room(*what))
    with pytest.raises(AssertionError, match="an eviction without a start"):
        evictions_lead_to_starts(seed, 4)


@each_seed
@pytest.mark.parametrize("room", ["at once", "later"])
def test_room_decides_among_flavors(seed, room):
    room_decides_among_flavors(seed, room)


@each_seed
@pytest.mark.parametrize("takers", ["short", "long", "both"])
def test_a_job_that_waits_for_nodes_lends_its_quota_and_keeps_its_turn(seed, takers):
    waiting_jobs_lend_their_quota(seed, takers)


@each_seed
@each_limit
def test_a_large_job_starts_under_a_stream_and_reserves_only_its_size(seed, limit):
    large_jobs_start_under_a_stream(seed, limit)


@each_seed
@each_limit
def test_others_use_the_room_of_a_job_that_cannot_start_soon(seed, limit):
    room_is_used_while_a_job_cannot_start(seed, limit)


@each_seed
def test_a_wide_owner_gets_back_all_that_it_is_owed(seed):
    owners_get_back_all_they_are_owed(seed)


def expect_failure(message, play, *arguments):
    with pytest.raises(AssertionError, match=message):  # noqa: PT012
        for seed in range(20):
            play(seed, *arguments)


def test_the_checks_catch_evictions_without_a_proof(monkeypatch):
    kinds_of = node_kinds.kinds_of

    def never_answering(pool, specs):
        return replace(kinds_of(pool, specs), answers_proposals=False)

    monkeypatch.setattr(node_kinds, "kinds_of", never_answering)
    expect_failure("an eviction for a job that cannot be placed", evictions_lead_to_starts, 1)


def test_the_checks_catch_a_preemptor_that_never_gets_its_quota(monkeypatch):
    monkeypatch.setattr(decisions, "keep_promises", lambda *_: ())
    expect_failure("an eviction without a start", evictions_lead_to_starts, 1)


def test_the_checks_catch_a_job_that_stays_on_its_flavor(monkeypatch):
    monkeypatch.setattr(decisions, "move_to_room", lambda *_: ())
    expect_failure("waited on a flavor without room", room_decides_among_flavors, "at once")


def test_the_checks_catch_quota_that_is_not_lent(monkeypatch):
    monkeypatch.setattr(nomination, "_loan", lambda *_: None)
    expect_failure("no quota was lent", waiting_jobs_lend_their_quota, "short")


def test_the_checks_catch_a_loan_to_work_of_any_length(monkeypatch):
    monkeypatch.setattr(backfill, "would_delay", lambda *_: False)
    expect_failure("a loan delayed its lender", waiting_jobs_lend_their_quota, "long")


@each_limit
def test_the_checks_catch_starvation_if_nothing_is_reserved(monkeypatch, limit):
    monkeypatch.setattr(RESERVATIONS[limit], "plan", lambda *_: [])
    expect_failure("starved", large_jobs_start_under_a_stream, limit)


def test_the_checks_catch_a_reservation_of_every_node(monkeypatch):
    def everywhere(job, pool, waited_ms, now_ms):
        openings = node_reservations._best_openings(job, pool, now_ms)
        expected, members = node_reservations._forecast_on(openings, job, waited_ms, now_ms)
        return expected, members | Counter(pool.nodes.that_could_hold(job.needs))

    monkeypatch.setattr(node_reservations, "forecast", everywhere)
    expect_failure("larger than its job", large_jobs_start_under_a_stream, "nodes")
    # It shows in the events too.
    monkeypatch.setattr("tests.simulation.full_cluster._check_reservations", lambda _: None)
    expect_failure("more is kept idle", large_jobs_start_under_a_stream, "nodes")


@each_limit
def test_the_checks_catch_a_reservation_at_any_cost(monkeypatch, limit):
    of = Forecast.of
    monkeypatch.setattr(Forecast, "of", lambda *facts: of(*facts)._replace(merit=inf))
    expect_failure("cannot start soon", room_is_used_while_a_job_cannot_start, limit)


def test_the_checks_catch_an_owner_that_reclaims_one_slot(monkeypatch):
    may_preempt = VictimSearch.may_preempt

    def only_to_start(search):
        job = search.job
        return not (job.slots or job.promised) and search.slots == job.least and may_preempt(search)

    monkeypatch.setattr(VictimSearch, "may_preempt", only_to_start)
    expect_failure("still owed", owners_get_back_all_they_are_owed)
