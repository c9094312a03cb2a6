"""`klamm backup` and `klamm restore`, on real Kafka."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from tests.support.deployment import DECIDERS, Deployment
from tests.support.waiting import lines_of, wait_until

pytestmark = pytest.mark.slow

FLOOD = 1000
EAGER_COMPACTION = {"segment.ms": 10_000, "min.cleanable.dirty.ratio": 0}
DIES_BEFORE_ITS_COMMIT = """
import os, aiokafka, klamm.cli
aiokafka.AIOKafkaProducer.commit_transaction = lambda self: os._exit(9)
klamm.cli.main()
"""


@contextmanager
def deployed(servers, folder, **settings):
    folder.mkdir()
    with Deployment(servers, folder, keyring_file=folder / "keyring.yaml", **settings) as made:
        yield made


def flood(outsider, stop):
    """Of jobs that pass through every service, and wait for a node."""
    number = 0
    while not stop.is_set():
        count = 3 if number else FLOOD
        jobs = [
            {"id": f"flood-{number + n}", "command": "true", "queue": "away"} for n in range(count)
        ]
        outsider.submit(*jobs)
        number += count
        stop.wait(0.2)


@pytest.fixture(scope="module")
def saved(servers, tmp_path_factory):
    """The folder of a backup from a busy cluster of 2 partitions, which has no accounting."""
    folder = tmp_path_factory.mktemp("backup")
    with deployed(servers, folder / "old", partitions=2) as old:
        outsider = old.start(*DECIDERS).outsider
        old.spawn("executor", node_name="n-1").wait_until_ready()
        old.spawn("executor", node_name="n-2", pool="spare").wait_until_ready()
        for topic in ("job-existence", "job-progress", "assigned-queues", "placements"):
            outsider.configure(topic, EAGER_COMPACTION)
        (folder / "token").write_text(old.klamm("token", "create", "t", "--role", "read").stdout)
        old.add_pool("away")
        first = '[ "$KLAMM_ATTEMPT" = 2 ]'
        outsider.submit(
            {"id": "done", "command": f"echo ran >> {folder}/runs"},
            {"id": "running", "command": f"{first} || exec sleep 600", "backoff_limit": 0},
            {"id": "child", "command": "true", "depends_on": ["running", "done"]},
            {"id": "retried", "command": first, "backoff_limit": 1, "reschedule": {"delay": "1h"}},
        )
        cordon = {"type": "cordon", "node": "n-2", "pool": "spare"}
        outsider.producer.produce(old.prefix + "commands", json.dumps(cordon))
        outsider.expect("finished", job_id="done")
        outsider.expect("attempt_started", job_id="running")
        outsider.expect("follow_up_scheduled", job_id="retried")
        outsider.expect("node_cordoned")
        wait_until(lambda: outsider.count_written("usage"), "a reading")

        stop = threading.Event()
        flooding = threading.Thread(target=flood, args=(outsider, stop))
        flooding.start()
        try:
            outsider.expect("accepted", 100)
            old.klamm("backup", folder / "backup")
        finally:
            stop.set()
            flooding.join()
    return folder


def ids_in(deployment):
    return {key for key, value in deployment.outsider.state("job-existence").items() if value}


def test_a_running_cluster_with_more_partitions_goes_on_with_all_of_it(servers, saved, tmp_path):
    with deployed(servers, tmp_path / "new", partitions=3) as new:
        new.spawn("executor", node_name="n-2", pool="spare")
        new.start()
        new["executor"].wait_until_ready()
        restored = new.klamm_json("restore", saved / "backup")
        assert (restored["partitions"], restored["interrupted_attempts"]) == (3, 1)

        new.outsider.expect("finished", job_id="child", state="succeeded")
        (running,) = new.klamm_json("wait", "running")["jobs"]
        assert [attempt["state"] for attempt in running["attempts"]] == ["lost", "succeeded"]
        assert new.klamm_json("status", "retried")["reason"] == "BackingOff"
        new.klamm("retry", "retried")
        new.klamm("wait", "retried", "done")
        new.outsider.submit({"id": "done", "command": "true"})
        new.outsider.expect("duplicate", job_id="done")
        assert lines_of(saved / "runs") == ["ran"]

        ids = ids_in(new)
        assert len(ids) == restored["jobs"]
        assert {f"flood-{number}" for number in range(FLOOD)} <= ids
        progress = new.outsider.state("job-progress")
        jobs = [json.loads(value) for key, value in progress.items() if key.endswith("/job")]
        assert sorted(job["job_id"] for job in jobs) == sorted(ids)

        token = {"KLAMM_TOKEN": (saved / "token").read_text()}
        nodes = new.klamm_json("node", "list", env=token)["nodes"]
        assert {node["name"]: node["state"] for node in nodes}.items() >= {
            ("n-1", "lost"),
            ("n-2", "cordoned"),
        }
        assert "default" in new.klamm("usage").stdout
        assert "has been sent commands" in new.klamm("restore", saved / "backup", expect=1).stderr


def test_a_restore_happens_whole_or_not_at_all(servers, saved, tmp_path):
    with deployed(servers, tmp_path / "new", partitions=1) as new:
        (tmp_path / "short").write_bytes((saved / "backup").read_bytes()[:-1])
        assert "truncated" in new.klamm("restore", tmp_path / "short", expect=2).stderr
        assert not any(t.startswith(new.prefix) for t in new.outsider.admin.list_topics().topics)

        command = [sys.executable, "-c", DIES_BEFORE_ITS_COMMIT, "restore", saved / "backup"]
        assert subprocess.run(command, env=os.environ | new.env).returncode == 9
        assert new.outsider.read("job-existence") == new.outsider.read("job-progress") == []

        jobs = new.klamm_json("restore", saved / "backup")["jobs"]
        assert len(ids_in(new)) == jobs > FLOOD
        assert new.outsider.read("usage-by-hour")
        assert "it has jobs" in new.klamm("restore", saved / "backup", expect=1).stderr
        assert new.klamm_json("backup", tmp_path / "again")["jobs"] == jobs
