"""Pipelines and schedules with no cluster."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.command import klamm, klamm_json, write_json

STAGES = [
    {"id": "work", "command": "echo $KLAMM_PIPELINE"},
    {"id": "alert", "command": "echo failed", "depends_on": [{"id": "work", "when": "failed"}]},
]
NIGHTLY = {"type": "schedule", "name": "nightly", "cron": "0 2 * * *", "jobs": STAGES}


def test_a_run_succeeds_although_a_job_was_not_needed():
    done = klamm("run", "--pipeline", "--id", "monday", "-", input=json.dumps(STAGES))
    assert done.stdout == "[monday.work] monday\n"


def test_a_stage_needs_an_id():
    done = klamm("run", "--pipeline", "-", input="- {command: 'true'}", expect=2)
    assert "-:1: [0].id: is required in a pipeline" in done.stderr


def test_a_run_waits_for_a_jobs_time():
    earliest = datetime.now(UTC) + timedelta(seconds=1)
    (job,) = json.loads(klamm("run", "--json", "--not-before", "1s", "--", "true").stdout)["jobs"]
    assert datetime.fromisoformat(job["attempts"][0]["started_at"]) > earliest


def test_a_schedule_is_run_once():
    assert ".work] nightly@" in klamm("run", "-", input=json.dumps(NIGHTLY)).stdout


def test_a_schedule_is_simulated_until_a_time_that_must_be_given(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu\nn,1\n")
    words = [
        "simulate",
        write_json(tmp_path / "s.json", NIGHTLY),
        "--nodes",
        tmp_path / "nodes.csv",
    ]
    assert "a schedule never ends" in klamm(*words, expect=2).stderr
    jobs = klamm_json(*words, "--until", "2d")["jobs"]
    assert [job["id"] for job in jobs if job["state"] == "succeeded"] == [
        "nightly@2026-01-01T02:00:00Z.work",
        "nightly@2026-01-02T02:00:00Z.work",
    ]
