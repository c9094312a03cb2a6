"""The secrets of processes, and their user."""

import os
import tempfile
from pathlib import Path

import pytest

from klamm.local.cluster.folder import Folder
from klamm.local.cluster.stopping import stop_keepers
from tests.support.stores import PASSWORD, places_of
from tests.support.waiting import wait_until


def test_a_secret_reaches_its_attempt_and_nothing_else(cluster, secrets_dir, tmp_path):
    got, outsider = tmp_path / "got", cluster.outsider
    script = f'printf %s "$KEY" > {got}; echo "it is $KEY"; echo "$KEY $PLAIN" >&2'
    job = {"command": script, "secrets": {"KEY": "password"}, "env": {"PLAIN": "in-the-open"}}
    outsider.submit(job | {"id": "keyed"}, {"id": "typo", "command": "true", "secrets": ["pass"]})
    wait_until(lambda: "a node that has secrets" in cluster.klamm("list").stdout, "the reason")

    executor = cluster.spawn("executor", secrets_dir=secrets_dir, log_level="debug")
    cluster.klamm("wait", "keyed")
    assert got.read_text() == PASSWORD
    assert sorted(cluster.logs("keyed").splitlines()) == ["[secret] in-the-open", "it is [secret]"]
    (typo,) = outsider.expect("attempt_ended", job_id="typo", state="failed")
    assert typo["message"] == "its node has no secret pass for queue default"
    executor.stop()
    assert places_of("in-the-open", cluster) >= {"kafka", "redis"}
    assert places_of(PASSWORD, cluster) == set()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user")
def test_a_job_runs_as_the_job_user_and_cannot_read_the_executors_files(cluster, secrets_dir):
    with tempfile.TemporaryDirectory() as name:
        (folder := Folder(Path(name))).path.chmod(0o755)
        settings = {"job_user": "4242:4343", "executor_dir": folder.executors}
        executor = cluster.spawn("executor", pool="user", secrets_dir=secrets_dir, **settings)
        cluster.add_pool("user")
        script = (
            f"id -u; id -G; touch own && echo wrote; cat {secrets_dir}/password 2>&- || echo no"
        )
        cluster.outsider.submit({"id": "who", "queue": "user", "command": script})
        try:
            cluster.outsider.expect("finished", job_id="who")
            cluster.klamm("wait", "who")
            assert cluster.logs("who").split() == ["4242", "4343", "wrote", "no"]
            executor.stop()
        finally:
            stop_keepers(folder)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"job_user": "nobody-at-all"}, "KLAMM_JOB_USER: there is no user"),
        ({"secrets_dir": "/no/such/folder"}, "KLAMM_SECRETS_DIR: /no/such/folder is not a folder"),
        ({"drivers": "process,kubernetes"}, "kubernetes needs an executor of its own"),
    ],
)
def test_an_executor_does_not_start_with_a_setting_that_it_cannot_honour(cluster, setting, cause):
    executor = cluster.spawn("executor", **setting)
    assert executor.process.wait(60) == 2
    assert cause in executor.log.read_text()
