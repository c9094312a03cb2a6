import json
import re
from datetime import datetime

import pytest
import yaml
from pydantic import ValidationError

from klamm.deduper import schedule_runs
from klamm.local.scripted import START_MS
from klamm.runtime.core import DEDUPER
from klamm_schemas.cron import next_time_ms
from klamm_schemas.durations import format_instant, to_epoch_ms
from klamm_schemas.forms import describe
from klamm_schemas.schedule import read_schedule
from klamm_schemas.topics import JOB_EXISTENCE
from tests.support.stories import Story, define, exits, order, queue, seconds, submit

JOB = {"command": "x"}
CRON_JOB = """
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: team, labels: {kueue.x-k8s.io/queue-name: lab}}
spec:
  schedule: "30 2 * * ?"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 200
  successfulJobsHistoryLimit: 3
  jobTemplate:
    metadata: {labels: {app: report}}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: busybox, command: [date]}]
"""


def schedule(name="s", at=0, duration=1, runs=None, cron="* * * * *", **fields):
    fields = fields if "jobs" in fields else {"job": JOB} | fields
    command = {"type": "apply_schedule", "schedule": {"name": name, "cron": cron, **fields}}
    return {"at": at, "command": command, "duration": duration, "runs": runs or {}}


def control(verb, at, name="s"):
    return {"at": at, "command": {"type": f"{verb}_schedule", "name": name}}


def times(story, kind):
    return [seconds(event["run_id"].partition("@")[2]) for event in story.of_type(kind)]


def last_run(story):
    record = json.loads(story.catalog["~schedule/s"])
    return record["last_run_id"], record["last_state"]


def after_an_outage(story, length_s):
    simulation = story.simulation
    simulation.timeline.advance(START_MS + 1000 * length_s)
    simulation.bus.restore(DEDUPER, 0)
    simulation.play_until(simulation.timeline.now_ms)
    return story


def test_each_time_has_a_run_whose_id_is_its_schedule_and_that_time():
    story = Story(schedule("nightly", cron="30 2 * * *", time_zone="europe/berlin"), until="2d")
    assert [job.id for job in story.jobs] == [
        "nightly@2026-01-01T01:30:00Z",
        "nightly@2026-01-02T01:30:00Z",
    ]
    assert (story.starts(story.jobs[0].id), story.jobs[0].labels) == (
        [5400],
        {"klamm/schedule": "nightly"},
    )


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-28T12:00Z", ["03-29T01:00", "03-30T00:30"]),
        ("0,30 2 * * *", "2026-03-28T12:00Z", ["03-29T01:00", "03-30T00:00"]),
        ("30 2 * * *", "2026-10-24T12:00Z", ["10-25T00:30", "10-26T01:30"]),
        ("30 2 * * *", "2026-10-25T01:10Z", ["10-26T01:30", "10-27T01:30"]),
        ("30 * * * *", "2026-10-25T00:00Z", ["10-25T00:30", "10-25T01:30"]),
    ],
    ids=["skipped", "two skipped", "repeated", "from within the repeat", "hourly"],
)
def test_a_change_of_clocks_neither_loses_nor_doubles_a_time(cron, start, expected):
    at_ms = to_epoch_ms(datetime.fromisoformat(start))
    for time in expected:
        at_ms = next_time_ms(cron, "Europe/Berlin", at_ms)
        assert format_instant(at_ms) == f"2026-{time}:00.000Z"


@pytest.mark.parametrize(
    ("overlap", "started", "skipped", "states"),
    [
        ("skip", [60, 180], [120], ["succeeded", "running"]),
        ("allow", [60, 120, 180], [], ["succeeded", "running", "running"]),
        ("replace", [60, 120, 180], [], ["cancelled", "cancelled", "running"]),
    ],
)
def test_overlap_says_what_becomes_of_a_run_beside_another(overlap, started, skipped, states):
    story = Story(schedule(overlap=overlap, duration=90), until=200)
    assert (times(story, "run_started"), times(story, "run_skipped")) == (started, skipped)
    assert [job.state for job in story.jobs] == states


def test_a_replacement_waits_until_the_run_before_it_has_stopped():
    cut_off = {"at": 110, "disconnect": "n-0", "for": 25}
    story = Story(schedule(overlap="replace", duration=90), cut_off, until=150)
    assert [seconds(event["time"]) for event in story.of_type("run_started")] == [60, 135]


def test_a_deleted_run_is_not_started_again_by_a_restore_or_an_apply():
    steps = [schedule(), order("delete", "s@2026-01-01T00:01:00Z", at=62), schedule(at=63)]
    story = after_an_outage(Story(*steps, until=64), 70)
    assert (times(story, "run_started"), len(story.of_type("deleted"))) == ([60], 1)


@pytest.mark.parametrize(("overlap", "started"), [("allow", [480, 540, 600]), ("skip", [600])])
def test_after_an_outage_only_the_runs_within_catch_up_start(overlap, started):
    story = after_an_outage(Story(schedule(overlap=overlap, catch_up="150s"), until=1), 610)
    assert times(story, "run_started") == started
    assert times(story, "run_skipped") == list(range(60, started[0], 60))
    assert story.of_type("run_skipped")[0]["message"] == (
        "run s@2026-01-01T00:01:00Z is skipped, since it is later than catch_up allows"
    )


def test_a_year_of_missed_seconds_takes_a_hundred_events():
    story = Story(schedule(cron="* * * * * *", catch_up=1, overlap="allow"), until=0)
    skipped = after_an_outage(story, 365 * 86_400).of_type("run_skipped")
    assert (len(skipped), len(story.of_type("run_started"))) == (100, 2)
    assert skipped[-1]["message"].endswith("all further runs until 2026-12-31T23:59:58.999Z")


def test_a_paused_schedule_stays_so_when_it_is_applied_and_catches_nothing_up():
    steps = [schedule(), control("pause", 70), schedule(at=80), control("resume", 250)]
    story = Story(*steps, until=310)
    assert (times(story, "run_started"), story.of_type("run_skipped")) == ([60, 300], [])


def test_a_new_expression_counts_from_when_it_is_applied():
    story = Story(schedule(cron="@daily"), schedule(at=3000, cron="*/30 * * * *"), until=3700)
    assert (times(story, "run_started"), story.of_type("run_skipped")) == ([3600], [])


def test_a_trigger_starts_a_run_of_its_own_as_far_as_overlap_allows():
    steps = [schedule(paused=True, duration=10), control("trigger", 60), control("trigger", 60)]
    story = Story(*steps, until=200)
    assert [job.id for job in story.jobs] == ["s@2026-01-01T00:01:00.000Z"]
    (skipped,) = story.of_type("run_skipped")
    assert skipped["message"].endswith("run s@2026-01-01T00:01:00.000Z has not finished")


def test_a_flood_of_triggers_is_spread_over_steps_and_bounded(monkeypatch):
    started, start_due = [], schedule_runs.start_due

    def counting(table, batch):
        sent = len(batch.sent)
        start_due(table, batch)
        started.append(len(batch.sent) - sent)

    monkeypatch.setattr(schedule_runs, "start_due", counting)
    large = schedule(overlap="allow", job=JOB | {"suspend": True, "env": {"A": "a" * 130_000}})
    story = Story(large, *[control("trigger", 1)] * 110, until=2)
    assert (max(started), len(story.jobs), len(story.of_type("run_skipped"))) == (2, 100, 10)


def test_a_replaced_run_is_cancelled_unless_one_of_its_jobs_has_failed():
    retried = JOB | {"id": "b", "backoff_limit": 1}
    jobs = [JOB | {"id": "a"}, retried, JOB | {"id": "c", "depends_on": ["b"]}]
    for runs, state in (({}, "cancelled"), ({"*": [{"exit_code": 1, "duration": 1}]}, "failed")):
        story = Story(schedule(jobs=jobs, overlap="replace", duration=90, runs=runs), until=121)
        assert last_run(story)[1] == state


def test_a_run_may_be_a_pipeline_and_ends_with_its_last_job():
    jobs = [
        JOB | {"id": "load", "depends_on": ["extract"]},
        JOB | {"id": "extract"},
        JOB | {"id": "alert", "depends_on": [{"id": "load", "when": "failed"}]},
    ]
    story, run_id = Story(schedule(jobs=jobs, duration=10), until=100), "s@2026-01-01T00:01:00Z"
    assert (story.starts(f"{run_id}.load"), story[f"{run_id}.alert"].reason) == ([70], "NotNeeded")
    assert story[f"{run_id}.load"].labels["klamm/pipeline"] == run_id
    assert last_run(story) == (run_id, "succeeded")
    assert last_run(Story(schedule(jobs=jobs, runs={0: exits(1)}), until=100))[1] == "failed"


@pytest.mark.parametrize(
    "obstacle", [queue("default", at=1, max_priority=0), submit("s@2026-01-01T00:01:00Z", at=1)]
)
def test_a_run_whose_job_is_not_accepted_fails_and_holds_up_no_later_one(obstacle):
    story = Story(schedule(job=JOB | {"priority": 1}), obstacle, until=130)
    assert story.of_type("run_finished")[0]["state"] == "failed"
    assert times(story, "run_started") == [60, 120]


def test_a_priority_above_the_queues_limit_is_refused_at_once():
    story = Story(queue("default", max_priority=0), schedule(job=JOB | {"priority": 1}), until=70)
    assert story.refusals() == ["priority 1 is above queue default's max_priority 0"]


def test_a_deleted_schedule_leaves_nothing_but_its_jobs():
    story = Story(schedule(duration=100), control("delete", 70), control("pause", 71), until=400)
    assert [job.state for job in story.jobs] == ["succeeded"]
    assert not [key for key in (*story.stored(JOB_EXISTENCE), *story.catalog) if "~sched" in key]
    assert story.of_type("not_found")[0]["message"] == "there is no schedule s"


def test_many_schedules_cost_nothing_between_their_times(monkeypatch):
    story = Story(*(schedule(f"s{n}", cron="@daily") for n in range(300)), until=1)
    bus = story.simulation.bus
    monkeypatch.setattr(schedule_runs, "next_time_ms", None)
    after_an_outage(story, 3600)
    assert bus.partitions[DEDUPER, 0].wake_at_ms == START_MS + 86_400_000
    monkeypatch.undo()
    assert len(after_an_outage(story, 86_400).of_type("accepted")) == 300


def test_a_cron_job_manifest_is_a_schedule():
    read = read_schedule(yaml.safe_load(CRON_JOB))
    assert (read.name, read.overlap, read.catch_up.seconds) == ("team.report", "skip", 200)
    assert (read.job.queue, read.job.namespace, read.job.backoff_limit) == ("lab", "team", 6)
    assert read_schedule(read.model_dump(mode="json", exclude_unset=True)) == read
    (job,) = read.jobs_at("now")
    assert (job.id, job.labels["app"], job.image) == ("team.report@now", "report", "busybox")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("30 2", "30 25", "spec.schedule: '30 25 * * ?' is no cron expression: bad hour"),
        ('"30', '"CRON_TZ=UTC 30', "spec.schedule: 'CRON_TZ=UTC 30 2 * * ?' names a time zone"),
        ("Forbid", "Never", "spec.concurrencyPolicy: must be 'Allow', 'Forbid' or 'Replace'"),
        ("image: busybox, ", "", "spec.jobTemplate.spec.template.spec.containers[0].image: is"),
    ],
)
def test_a_bad_manifest_is_refused_under_its_own_names(old, new, cause):
    with pytest.raises(ValidationError) as error:
        read_schedule(yaml.safe_load(CRON_JOB.replace(old, new)))
    assert describe(error.value).startswith(cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": "61 * * * *"}, r"cron: '61 \* \* \* \*' is no cron expression: bad minute"),
        ({"cron": "every day"}, "cron: 'every day' is no cron expression: wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "cron: .* bad day-of-month"),
        ({"cron": "0 0 */31 2 1#5"}, "cron: .* names no time that ever comes"),
        ({"cron": "* * * * * *", "time_zone": "Asia/Tokyo"}, "cron: .* only in the time zone UTC"),
        ({"time_zone": "Berlin"}, "time_zone: 'Berlin' is no time zone; did you mean 'Europe/B"),
        ({"time_zone": "../../etc/passwd"}, "time_zone: .* is no time zone"),
        ({"catch_up": 0}, "catch_up: must be at least 1s"),
        ({"job": JOB | {"id": "a"}}, "job.id: must be left out"),
        ({"job": None}, "needs either a job or jobs"),
        ({"job": None, "jobs": [JOB]}, r"jobs\[0\].id: is required"),
        ({"job": None, "jobs": [JOB | {"id": "a" * 190}]}, r"jobs\[0\].id: with what its run adds"),
        ({"job": None, "jobs": [JOB | {"indexes": "0"}] * 5}, "jobs: 5 of them have `indexes`"),
        ({"name": "n" * 129}, "name: is longer than the limit of 128"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(fields, cause):
    with pytest.raises(ValidationError) as error:
        read_schedule({"name": "s", "cron": "@Daily", "job": JOB} | fields)
    assert re.search(cause, describe(error.value))


def test_its_events_name_the_queue_that_its_alias_leads_to_now():
    aliases = [define("alias", "study", at, queue=name) for at, name in ((0, "open"), (70, "shut"))]
    story = Story(
        aliases[0],
        schedule(job={"command": "x", "queue": "study"}, overlap="allow"),
        aliases[1],
        until=130,
    )
    assert [event["queues"] for event in story.of_type("run_started")] == [["open"], ["shut"]]
