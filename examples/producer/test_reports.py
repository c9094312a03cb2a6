"""Run these with pytest, wherever Klamm is installed. No report is really rendered."""

import asyncio

from reports import render

from klamm.testing import Outcome

DAY = "2026-01-31"


def test_each_customer_gets_one_report(klamm_cluster):
    klamm_cluster.script("report-*")
    states = asyncio.run(render(klamm_cluster.kafka, ["north", "south", "north"], DAY))
    assert states == {"north": "succeeded", "south": "succeeded"}
    assert len(klamm_cluster.client.wait(f"report-north-{DAY}").attempts) == 1


def test_a_report_that_fails_twice_is_given_up(klamm_cluster):
    klamm_cluster.script("report-north-*", Outcome(exit_code=1))
    klamm_cluster.script("report-south-*", Outcome(exit_code=1), Outcome())
    states = asyncio.run(render(klamm_cluster.kafka, ["north", "south"], DAY))
    assert states == {"north": "failed", "south": "succeeded"}
