"""kill -9 of each service, under load."""

import os
import signal

import pytest
import redis

from klamm.local.names import SERVICES
from tests.support.batches import MarkedBatch
from tests.support.waiting import is_running, lines_of, wait_for_pids, wait_until


@pytest.mark.parametrize("name", SERVICES)
def test_500_jobs_published_twice_each_run_once_across_a_kill(cluster, name):
    batch = MarkedBatch(cluster, name, 500)
    batch.publish_twice(slice(300))
    batch.expect("finished", 20)
    batch.publish_twice(slice(300, 400))
    cluster[name].kill()
    batch.publish_twice(slice(400, 500))
    cluster[name].start()
    batch.check_each_ran_once()

    def listed():
        jobs = cluster.klamm_json("list", "--state", "succeeded")["jobs"]
        return sum(job["labels"] == batch.labels for job in jobs)

    cluster[name].wait_until_ready()
    wait_until(lambda: listed() == 500, "the view to show every job")


@pytest.mark.slow
def test_a_sweep_with_standbys_runs_each_index_once_across_kills(cluster):
    marks = cluster.folder / "sweep.marks"
    job = {"id": "sweep", "command": f"echo $KLAMM_INDEX >> {marks}", "resources": {"cpu": 8}}
    cluster.outsider.submit(job | {"completions": 2000, "parallelism": 500})
    wait_until(lambda: '"is_standby":true' in repr(cluster.outsider.read("leases")), "standbys")
    for name in ("executor", "scheduler"):
        cluster[name].kill()
        cluster[name].start().wait_until_ready()
    cluster.outsider.expect("finished", job_id="sweep", state="succeeded")
    assert sorted(map(int, lines_of(marks))) == list(range(2000))


def gated_job(cluster, job_id):
    """Runs until its gate exists. Returns the gate, and the file of its attempts' pids."""
    gate, pids = cluster.folder / f"{job_id}.gate", cluster.folder / f"{job_id}.pids"
    command = f"echo $$ >> {pids}; until [ -e {gate} ]; do sleep 0.02; done; echo bye; exit 7"
    cluster.outsider.submit({"id": job_id, "command": command})
    wait_for_pids(pids, 1)
    return gate, pids


def test_an_attempt_that_ends_while_its_executor_is_dead_keeps_its_result(cluster):
    gate, pids = gated_job(cluster, "orphan")
    cluster["executor"].kill()
    gate.touch()
    wait_until(lambda: not is_running(int(pids.read_text())), "the attempt to end")
    cluster["executor"].start()
    (ended,) = cluster.outsider.expect("attempt_ended", job_id="orphan")
    assert (ended["state"], ended["exit_code"], len(lines_of(pids))) == ("failed", 7, 1)


def test_a_new_executor_adopts_a_running_attempt_and_can_stop_it(cluster):
    _, pids = gated_job(cluster, "adopted")
    cluster["executor"].kill()
    cluster["executor"].start().wait_until_ready()
    assert is_running(int(pids.read_text()))
    cluster.klamm("cancel", "adopted")
    cluster.outsider.expect("finished", job_id="adopted", state="cancelled")
    assert not is_running(int(pids.read_text()))


def test_the_attempts_of_a_killed_keeper_are_killed_and_run_again(cluster):
    gate, pids = gated_job(cluster, "keeperless")
    (pid_file,) = cluster.folder.glob("executors/*/keeper.pid")
    os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
    assert cluster["executor"].process.wait(30) == 1
    cluster["executor"].start()
    first, _ = wait_for_pids(pids, 2)
    assert not is_running(first)
    gate.touch()
    ended = cluster.outsider.expect("attempt_ended", 2, job_id="keeperless")
    assert [event["state"] for event in ended] == ["lost", "failed"]


def test_a_flushed_view_is_rebuilt_whole(cluster):
    cluster.klamm("submit", "--wait", "-", input='{"id": "kept", "command": "echo hi"}')
    before = cluster.klamm_json("status", "kept"), cluster.klamm_json("list")
    with redis.Redis.from_url(cluster.servers.redis) as client:
        client.flushall()
    assert (cluster.klamm_json("status", "kept"), cluster.klamm_json("list")) == before
    assert cluster.klamm("logs", "kept").stdout == "hi\n"
