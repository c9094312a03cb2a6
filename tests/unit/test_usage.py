"""From the scheduler's meters, through accounting, to what a user is shown."""

import json
from collections import defaultdict
from random import Random

import pytest

from klamm.accounting.hours import keep
from klamm.cli.render.usage import print_csv, usage_table
from klamm.local.scripted import START_MS
from klamm.runtime.core import Batch
from klamm.scheduler.publish.usage import publish
from klamm.scheduler.state.jobs import Placement
from klamm.scheduler.state.meters import HOUR_MS, Meters
from klamm.view.usage import usage_of
from klamm_schemas.codec import encode
from klamm_schemas.private.records import PlacementRecord

MINUTE_MS = 60_000


class Metered:
    """Times are in minutes from midnight."""

    def __init__(self):
        self.meters, self.stored, self.published, self.running = Meters(), {}, [], []
        self.now_ms, self.due_ms = START_MS, None

    def step(self):
        batch = Batch(self.now_ms)
        self.due_ms = publish(self.meters, batch)
        self.stored |= {key: value and encode(value) for key, value in batch.state.items()}
        self.stored = {key: value for key, value in self.stored.items() if value}
        self.published += [item.value for item in batch.published]

    def until(self, minute):
        until_ms = START_MS + minute * MINUTE_MS
        while self.due_ms is not None and self.due_ms <= until_ms:
            self.now_ms = self.due_ms
            self.step()
        self.now_ms = until_ms

    def lease(self, minute, cpus, clock_ahead_ms=0, user=None):
        self.until(minute)
        placement = PlacementRecord(
            node="n",
            resources_milli=(("cpu", 1000 * cpus),),
            leased_at_ms=self.now_ms,
            started_at_ms=min(self.now_ms, self.now_ms + clock_ahead_ms),
        )
        self.running.append(placement)
        self.meters.begin("default", "q", user, placement)
        self.step()
        return placement

    def end(self, placement, at_ms):
        self.running.remove(placement)
        at_ms = Placement(None, placement, None, None, "").by_own_clock(at_ms)
        self.meters.end("default", placement, at_ms, self.now_ms)
        self.step()

    def restore(self, minute):
        self.meters, self.now_ms = Meters(), START_MS + minute * MINUTE_MS
        self.meters.restore(self.stored)
        for placement in self.running:
            self.meters.resume("default", placement)
        self.step()

    def shown(self, by="hour", readings=None, **split):
        hours, days = {}, defaultdict(dict)
        for usage in self.published if readings is None else readings:
            keep(hours, usage)
        for key, value in sorted(hours.items()):
            day, subject = key.decode().split("/", 1)
            days[day][subject] = value
        return [
            usage for day, records in days.items() for usage in usage_of(day, records, by, **split)
        ]

    def cpu_hours(self, by="hour", readings=None):
        shown = self.shown(by, readings)
        return {u.period[5:13]: u.resource_hours["cpu"] for u in shown}


def test_an_attempt_is_split_over_the_hours_and_days_that_it_ran_in():
    metered = Metered()
    attempt = metered.lease(23 * 60 + 30, cpus=2)
    metered.until(25 * 60 + 15)
    metered.end(attempt, metered.now_ms)
    metered.until(26 * 60)
    assert metered.cpu_hours() == {"01-01T23": 1, "01-02T00": 2, "01-02T01": 0.5}
    assert metered.cpu_hours("day") == {"01-01": 1, "01-02": 2.5}
    assert usage_table(metered.shown("day"), "day").splitlines()[-1].split() == [
        "total",
        "q",
        "3.50",
    ]


def test_a_running_attempt_shows_before_it_ends():
    metered = Metered()
    metered.lease(0, cpus=6)
    metered.until(10)
    assert metered.cpu_hours() == {"01-01T00": 1}


def test_readings_may_be_repeated_and_come_in_any_order():
    metered = Metered()
    attempt = metered.lease(50, cpus=1)
    metered.until(70)
    metered.end(attempt, metered.now_ms - 5 * MINUTE_MS)
    metered.until(71)
    readings = metered.published * 2
    Random(0).shuffle(readings)
    assert metered.cpu_hours(readings=readings) == metered.cpu_hours()
    assert sum(metered.cpu_hours().values()) == pytest.approx(0.25)


def test_an_outage_of_the_scheduler_is_not_charged_to_an_attempt_that_ended_in_it():
    metered = Metered()
    short, _ = metered.lease(0, cpus=1), metered.lease(0, cpus=10)
    metered.until(10)
    metered.restore(5 * 60)
    metered.end(short, START_MS + 30 * MINUTE_MS)
    metered.until(6 * 60)
    assert list(metered.cpu_hours().values()) == [10.5, 10, 10, 10, 10, 10]


def test_readings_that_a_crash_kept_from_being_written_are_published_again():
    metered = Metered()
    attempt = metered.lease(0, cpus=2)
    metered.until(30)
    metered.end(attempt, metered.now_ms)
    metered.until(120)
    metered.published.clear()
    metered.restore(121)
    metered.until(122)
    assert metered.cpu_hours() == {"01-01T00": 1}


@pytest.mark.parametrize("ahead_ms", [-48 * HOUR_MS, -MINUTE_MS, MINUTE_MS, 48 * HOUR_MS])
def test_a_nodes_wrong_clock_changes_nothing(ahead_ms):
    metered = Metered()
    attempt = metered.lease(0, cpus=2, clock_ahead_ms=ahead_ms)
    metered.until(30)
    metered.end(attempt, metered.now_ms + ahead_ms)
    metered.until(31)
    assert metered.cpu_hours() == {"01-01T00": 1}


def test_a_meter_keeps_only_its_open_hours_and_goes_once_they_close():
    metered = Metered()
    attempt = metered.lease(0, cpus=1)
    metered.until(6 * 60 + 1)
    assert len(json.loads(metered.stored["~meter/default/q"])["hours"]) == 2
    metered.end(attempt, metered.now_ms)
    metered.until(9 * 60)
    assert (metered.stored, metered.due_ms) == ({}, None)


def test_usage_is_split_by_user_across_a_restore_and_leaves_no_record(capsys):
    metered = Metered()
    placements = [metered.lease(0, cpus, user=user) for cpus, user in ((1, "=a/b"), (2, None))]
    metered.restore(30)
    placements.append(metered.lease(60, 4, user="bob"))
    metered.until(120)
    for placement in placements:
        metered.end(placement, metered.now_ms)
    metered.until(400)
    found = metered.shown("day", by_user=True)
    assert {u.user: u.resource_hours["cpu"] for u in found} == {None: 4, "=a/b": 2, "bob": 4}
    assert metered.stored == {}
    print_csv(found, by_user=True)
    assert "2026-01-01,q,default,'=a/b,cpu,2.000000000" in capsys.readouterr().out
