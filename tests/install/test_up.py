"""`klamm up`, from a wheel and from a git URL, installed outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.command import klamm, klamm_json
from tests.support.outsider import Outsider
from tests.support.waiting import is_running, wait_for_pids, wait_until

ROOT = Path(__file__).parents[2]

# Each downloads a lot.
pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of a copy, so that changes which are not committed yet are tested too."""
    copy = folder / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*_cache", ".git", ".venv"))
    git = partial(run, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", cwd=copy)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "--message=Test")
    return f"git+{copy.as_uri()}"


def install(venv, source):
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    pins = ["--constraint", ROOT / "requirements.lock"]
    run(*pip, "install", "--quiet", "--no-compile", *pins, source, cwd=venv.parent)


@pytest.fixture
def installed(request, tmp_path):
    """The options that make `klamm()` use a new installation and a cluster folder of its own."""
    venv, source = tmp_path / "venv", request.param(tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    install(venv, source)
    options = {
        "program": [venv / "bin" / "klamm"],
        "env": {"KLAMM_DIR": tmp_path / "a cluster's folder"},
        "cwd": tmp_path,
    }
    yield options
    klamm("down", **options)


def test_up_fetches_java_maven_kafka_and_redis_on_a_machine_that_has_none(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("sh", "dirname", "expr", "ls", "tr", "true", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    env = {"PATH": programs, "JAVA_HOME": "", "KAFKA_HOME": "", "KLAMM_DIR": tmp_path / "cluster"}
    env |= {"XDG_CACHE_HOME": tmp_path / "cache", "MAVEN_OPTS": f"-Duser.home={tmp_path}"}
    try:
        said = klamm("up", "--detach", env=env).stderr
        assert re.findall(r"fetching (\w+).*: done", said) == ["java", "maven", "Kafka", "redis"]
        klamm("submit", "--wait", "--", "true", env=env)
    finally:
        klamm("down", env=env)


@pytest.mark.parametrize("installed", [git_url], indirect=True)
def test_an_install_from_git_runs_a_job_here_and_on_a_cluster_that_ctrl_c_stops(installed):
    assert klamm("run", "--", "echo", "hello", **installed).stdout == "hello\n"
    env = os.environ | {"KLAMM_DIR": str(installed["env"]["KLAMM_DIR"])}
    command = [*installed["program"], "up"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout.readline() == "Klamm is up.\n"
            assert "succeeded" in klamm("submit", "--wait", "--", "true", **installed).stdout
            pids = [process["pid"] for process in klamm_json("ps", **installed)["processes"]]
        finally:
            up.send_signal(signal.SIGINT)
        assert up.wait(90) == 0
    assert not any(map(is_running, pids))


def check_the_example_of_a_producer(folder):
    install(folder / "venv", "pytest")
    example = shutil.copytree(ROOT / "examples" / "producer", folder / "producer")
    pytest_there = [folder / "venv" / "bin" / "pytest", "--basetemp", folder / "temporary"]
    assert "2 passed" in run(
        *pytest_there, cwd=example, env=os.environ | {"KLAMM_TEST_SERVERS": ""}
    )


@pytest.mark.parametrize("installed", [wheel], indirect=True)
def test_a_wheel_runs_a_cluster_that_heals_and_keeps_every_job(installed, tmp_path):
    cli, ask = partial(klamm, **installed), partial(klamm_json, **installed)
    assert cli("run", "--", "echo", "hello").stdout == "hello\n"
    check_the_example_of_a_producer(tmp_path)
    cli("up", "--detach", "--scale", "scheduler=2")
    assert "already running" in cli("up", expect=1).stderr

    def pids(name):
        return {process["pid"] for process in ask("ps")["processes"] if process["name"] == name}

    assert len(pids("scheduler")) == 2
    (victim,) = pids("rescheduler")
    os.kill(victim, signal.SIGKILL)
    outsider, attempts = Outsider(ask("ps")["kafka"]), tmp_path / "pids"
    script = f'echo $$ >> {attempts}; [ "$KLAMM_ATTEMPT" = 2 ] || exec sleep 300'
    outsider.submit(
        {"id": "done", "command": "echo hi", "resources": {"cpu": 0}},
        {"id": "running", "command": script, "resources": {"cpu": 0}},
        {"id": "waiting", "command": "true", "queue": "later"},
    )
    outsider.expect("finished", job_id="done")
    outsider.expect("attempt_started", job_id="running")
    outsider.close()
    wait_until(lambda: pids("rescheduler") - {victim}, "a new rescheduler")
    done = ask("wait", "done")

    everything = [process["pid"] for process in ask("ps")["processes"]]
    cli("down")
    assert not any(map(is_running, everything + wait_for_pids(attempts, 1)))
    cli("up", "--detach")
    assert (ask("wait", "done"), cli("logs", "done").stdout) == (done, "hi\n")
    assert ask("status", "waiting")["reason"] == "QueueNotFound"
    (resumed,) = ask("wait", "running")["jobs"]
    assert [attempt["state"] for attempt in resumed["attempts"]] == ["lost", "succeeded"]
