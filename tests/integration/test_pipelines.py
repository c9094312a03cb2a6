"""Pipelines, repairs and schedules on a real cluster, from the command, the client and Kafka."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from redis import Redis

from klamm import BadInputError, NotFoundError, RejectedError
from klamm.client.login import login_name
from tests.support.command import write_json
from tests.support.waiting import lines_of, wait_until


@pytest.fixture(autouse=True)
def _in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stage(tmp_path):
    """Makes a job that notes each run, and fails while a file named after its index exists."""

    def make(name, *parents, **fields):
        note = f"echo {name}/$KLAMM_INDEX >> {tmp_path}/ran"
        command = (
            f'{note}; echo ok > "$KLAMM_RESULT_FILE"; ! test -e {tmp_path}/{name}-$KLAMM_INDEX'
        )
        return {"id": name, "command": command, "depends_on": list(parents), **fields}

    return make


def take_runs():
    runs = sorted(lines_of(Path("ran")))
    Path("ran").write_text("")
    return runs


def states(pipeline):
    return {stage.name: stage.job.state for stage in pipeline.stages}


def test_a_file_runs_many_times_and_one_command_repairs_what_failed(cluster, client, stage):
    jobs = [
        stage("report", "load"),
        stage("load", {"id": "split", "when": "index"}, completions=3),
        stage("split", completions=3),
        stage("clean", {"id": "load", "when": "finished"}),
        stage("alert", {"id": "report", "when": "failed"}),
    ]
    file = write_json(Path("etl.json"), jobs)
    cluster.klamm("submit", "--pipeline", "--wait", file)
    assert len(take_runs()) == 8

    Path("split-1").touch()
    cluster.klamm("submit", "--pipeline", "--id", "monday", "--wait", file, expect=1)
    assert take_runs() == [
        "alert/0",
        "clean/0",
        "load/0",
        "load/2",
        "split/0",
        "split/1",
        "split/2",
    ]
    title, _, _, *rows = cluster.klamm("pipeline", "monday.load").stdout.splitlines()
    assert title == "pipeline monday: failed"
    assert [row.split()[:3] for row in rows[:2]] == [
        ["split", "failed", "2/3"],
        ["load", "failed", "2/3"],
    ]

    # A repair that fails again can be repaired in its turn.
    Path("split-1").rename("load-1")
    cluster.klamm("rerun", "monday", "--repair", "--wait", expect=1)
    assert take_runs() == ["load/1", "split/1"]
    Path("load-1").unlink()
    assert [client.wait(job).state for job in client.repair("monday")] == ["succeeded"] * 2
    assert take_runs() == ["load/1", "report/0"]
    assert client.pipeline("monday").state == "succeeded"
    assert [row.index for row in client.results("monday.load").results] == [0, 1, 2]
    assert client.repair("monday") == []


def test_a_rerun_depends_on_the_latest_rerun_of_its_parent(client, stage):
    Path("one-0").touch()
    jobs = client.submit_all([stage("one"), stage("two", "one"), stage("three", "two")])
    assert [client.wait(job).reason for job in jobs[1:]] == ["DependencyFailed"] * 2
    client.wait(jobs[0])
    Path("one-0").unlink()
    client.wait(client.rerun("one"))
    assert client.wait(client.rerun("two")).state == "succeeded"
    assert states(client.pipeline("three")) == {
        "one": "succeeded",
        "two": "succeeded",
        "three": "failed",
    }
    (third,) = client.repair("two")
    assert client.wait(third).state == "succeeded"


def test_the_repair_of_a_job_leaves_alone_what_failed_for_other_causes(client, stage):
    for name in ("mine-0", "theirs-0"):
        Path(name).touch()
    jobs = [stage("base"), stage("mine", "base"), stage("theirs", "base")]
    jobs += [stage("left", "mine"), stage("right", "mine")]
    for job in client.submit_all(jobs):
        client.wait(job)
    Path("mine-0").unlink()
    take_runs()
    for job in client.repair("left"):
        client.wait(job)
    assert take_runs() == ["left/0", "mine/0", "right/0"]


def test_a_repair_outlasts_deleted_jobs_and_runs_once_if_it_is_sent_twice(client, stage):
    Path("cause-0").touch()
    policy = {"completions": 2, "success_policy": [{"succeeded_indexes": "0"}]}
    client.wait(client.submit(stage("expired")))
    client.submit(stage("effect", "expired", "cause", **policy))
    wait_until(lambda: client.summary("effect").message == "waits for cause to succeed", "one met")
    client.wait(client.submit(stage("cause")))
    client.wait("effect")
    first, _ = (client.wait(job) for job in client.repair("effect"))
    for job_id in (first.id, "expired"):
        client.delete(job_id)
    wait_until(lambda: not list(client.jobs(search=[first.id, "expired"])), "both to be unlisted")
    Path("cause-0").unlink()
    take_runs()
    with ThreadPoolExecutor(2) as pool:
        repairs = [job for jobs in pool.map(client.repair, ["effect"] * 2) for job in jobs]
    assert {client.wait(job).reason for job in repairs} == {"CompletionsReached", "SuccessPolicy"}
    assert take_runs().count("cause/0") == 1


def test_a_rerun_keeps_a_dependency_on_indexes_that_was_never_met(client, stage):
    job = client.submit(stage("orphan", {"id": "absent", "when": "index"}))
    client.cancel(job)
    again = client.rerun(client.wait(job))
    assert client.spec(again)["depends_on"] == [{"id": "absent", "when": "index"}]
    client.cancel(again)


def test_a_pipeline_is_found_again_in_a_view_that_an_older_projector_kept(cluster, client, stage):
    run_id = client.submit_pipeline([stage("a", suspend=True), stage("b", "a")])
    assert client.submit_pipeline([stage("a", suspend=True)], run_id=run_id) == run_id
    wait_until(lambda: len(list(client.jobs(search=run_id))) == 2, "the view to show both")
    cluster["projector"].stop()
    with Redis.from_url(cluster.servers.redis) as redis:
        for key in redis.scan_iter("klamm:*:links"):
            if any(run_id.encode() in entry for entry in redis.zrange(key, 0, -1)):
                redis.delete(key)
                redis.hdel(key.replace(b":links", b":cursor"), "counted_by")
    cluster["projector"].start().wait_until_ready()
    assert states(client.pipeline(run_id)) == {"a": "suspended", "b": "queued"}
    client.delete_all(labels={"klamm/pipeline": run_id})
    wait_until(lambda: not list(client.jobs(search=run_id)), "the jobs to be unlisted")
    with pytest.raises(NotFoundError, match="there is no pipeline or job"):
        client.pipeline(run_id)
    with pytest.raises(BadInputError, match=r"jobs\[1\].id: is also the id of an earlier job"):
        client.submit_pipeline([stage("a"), stage("a")])


def test_a_job_waits_for_its_time(client):
    start = datetime.now(UTC) + timedelta(seconds=1)
    (attempt,) = client.wait(client.submit(command="true", not_before=start)).attempts
    assert datetime.fromisoformat(attempt.started_at) > start - timedelta(milliseconds=1)


def test_a_schedule_from_kafka_runs_each_time_once_although_its_deduper_is_killed(cluster, client):
    job = {"command": 'echo "$KLAMM_SCHEDULED_AT"'}
    schedule = {"name": "tick", "cron": "* * * * * *", "overlap": "allow", "job": job}
    outsider = cluster.outsider
    outsider.producer.produce(
        cluster.prefix + "commands", json.dumps({"type": "apply_schedule", "schedule": schedule})
    )
    outsider.expect("run_finished", 2, name="tick")
    cluster["deduper"].kill()
    cluster["deduper"].start().wait_until_ready()
    paused = client.pause_schedule("tick")
    outsider.expect("schedule_paused", name="tick")
    run_ids = [event["run_id"] for event in outsider.expect("run_started", name="tick")]
    times = [datetime.fromisoformat(run_id.removeprefix("tick@")) for run_id in run_ids]
    assert times == [times[0] + timedelta(seconds=n) for n in range(len(times))]
    outsider.expect("run_finished", len(times), name="tick", state="succeeded")
    runs = {"labels": {"klamm/schedule": "tick"}, "state": "succeeded"}
    wait_until(lambda: len(list(client.jobs(**runs))) == len(times), "the view to show each run")
    assert (paused.next_at, client.logs(run_ids[0])) == (None, f"{run_ids[0][5:]}\n")
    client.delete_schedule("tick")


def test_a_schedule_is_applied_triggered_and_listed_from_the_shell(cluster, client):
    Path("report.sh").write_text("#!/bin/sh\necho report\n")
    Path("nightly.yaml").write_text(
        "type: schedule\nname: nightly\ncron: 30 2 1 1 *\njob: {command: ./report.sh}\n"
    )
    assert "its next run is at" in cluster.klamm("apply", "nightly.yaml").stdout
    (job,) = cluster.klamm_json("schedule", "trigger", "nightly", "--wait")["jobs"]
    assert (client.logs(job["id"]), job["user"]) == ("report\n", login_name())
    wait_until(lambda: client.schedules()[0].last_state, "the run's outcome")
    _, row = cluster.klamm("schedule", "list").stdout.splitlines()
    assert row.split()[-2:] == [job["id"], "succeeded"]

    spec = cluster.klamm("schedule", "spec", "nightly").stdout
    cluster.klamm("apply", "-", input=spec.replace("echo report", "sleep 300"))
    running = client.trigger_schedule("nightly")
    with pytest.raises(RejectedError, match=f"{running.run_id} has not finished"):
        client.trigger_schedule("nightly")
    client.cancel(running.run_id)
    cluster.klamm("schedule", "delete", "nightly")
    wait_until(lambda: not client.schedules(), "the schedule to be unlisted")
    assert "no schedule nightly" in cluster.klamm("schedule", "pause", "nightly", expect=1).stderr
