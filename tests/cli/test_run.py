"""`klamm run`, with real processes."""

import os
import signal
import subprocess

import pytest

from tests.support.command import KLAMM, klamm, klamm_json, write_json
from tests.support.waiting import is_running, lines_of, wait_for_pids, wait_until

# A child in the group, one that leaves it, and one that also hides where it came from.
FAMILY = """
sleep 300 & echo $! >> pids
setsid sleep 300 & echo $! >> pids
env -i setsid sleep 300 & echo $! >> pids
"""


@pytest.fixture(autouse=True)
def _in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        started.append(subprocess.Popen([*KLAMM, "run", *arguments], stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_command_runs_in_the_users_directory_and_environment(tmp_path):
    done = klamm("run", "--", "sh", "-c", 'echo "$PWD $MINE"; echo oops >&2', env={"MINE": "yes"})
    assert done.stdout == f"{tmp_path} yes\n"
    assert done.stderr.startswith("oops\n")


def test_a_lone_jobs_output_passes_through_whole(tmp_path):
    script = "head -c 20000000 /dev/urandom | tee copy"
    done = subprocess.run([*KLAMM, "run", "--", "sh", "-c", script], capture_output=True)
    is_whole = done.stdout == (tmp_path / "copy").read_bytes()
    assert is_whole


def test_json_stands_alone_on_standard_output(file):
    job = {"id": "a", "command": "echo noise; exit $KLAMM_INDEX", "completions": 2}
    (status,) = klamm_json("run", file(job), expect=1)["jobs"]
    assert (status["completed_indexes"], status["failed_indexes"]) == ("0", "1")
    assert [attempt["exit_code"] for attempt in status["attempts"]] == [0, 1]


def test_each_index_gets_its_variables_and_values_stay_text(file):
    job = {
        "id": "a",
        "queue": "made-up",
        "command": ["printf", "%s\\n", "$(KLAMM_JOB_ID) $(KLAMM_INDEX) $(A) $(B) $$(B) $(C) $$"],
        "matrix": {"B": ["x", "$(A); y"], "A": [1, 2]},
    }
    assert sorted(klamm("run", file(job)).stdout.splitlines()) == [
        "[a/0] a 0 1 x $(B) $(C) $$",
        "[a/1] a 1 2 x $(B) $(C) $$",
        "[a/2] a 2 1 $(A); y $(B) $(C) $$",
        "[a/3] a 3 2 $(A); y $(B) $(C) $$",
    ]


@pytest.mark.parametrize(
    ("job", "exit_code", "message"),
    [
        ({"command": ["no-such-thing"]}, 127, "cannot start no-such-thing: no such program"),
        ({"command": ["./jobs.json"]}, 126, "cannot start ./jobs.json: Permission denied"),
        ({"command": "true", "working_dir": "/nowhere"}, 126, "cannot enter /nowhere"),
        ({"command": "kill -SEGV $$"}, 139, "killed by signal SIGSEGV"),
        ({"command": "sleep 300", "timeout": "100ms"}, 143, "timed out after 0.1s"),
    ],
)
def test_a_failed_attempt_has_its_cause(file, job, exit_code, message):
    (attempt,) = klamm_json("run", file(job), expect=1)["jobs"][0]["attempts"]
    assert (attempt["state"], attempt["exit_code"]) == ("failed", exit_code)
    assert message in attempt["message"]


def test_a_job_that_can_never_start_says_why_and_the_others_run(file):
    jobs = file(
        {"id": "big", "command": "true", "resources": {"cpu": 9999}}, {"command": "echo hi"}
    )
    done = klamm("run", jobs, expect=2)
    assert "job big can never start here" in done.stderr
    assert "cpu 9999" in done.stderr
    assert "hi" in done.stdout


def test_without_docker_an_image_is_refused_unless_it_is_to_be_ignored(file, monkeypatch):
    monkeypatch.setenv("KLAMM_DRIVERS", "process")
    jobs = file({"command": "echo hi", "image": "busybox"})
    assert "--ignore-image" in klamm("run", jobs, expect=2).stderr
    assert klamm("run", "--ignore-image", jobs).stdout == "hi\n"


def test_nothing_runs_if_any_job_is_invalid(file, tmp_path):
    done = klamm("run", file({"command": "touch ran"}, {"comand": "true"}), expect=2)
    assert "jobs.json:1: [1].comand: unknown field; did you mean 'command'?" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_no_child_outlives_its_attempt(file, start, tmp_path):
    """Even while an older attempt runs, which could as well have started them."""
    older = {"command": "until [ -e checked ]; do sleep 0.02; done", "resources": {"cpu": 0}}
    run = start(file(older, {"id": "parent", "command": FAMILY + "sleep 0.2"}))
    assert run.stderr.readline() == b"klamm: parent succeeded\n"
    assert not any(map(is_running, wait_for_pids(tmp_path / "pids", 3)))
    (tmp_path / "checked").touch()
    assert run.wait(20) == 0


def test_the_attempts_of_a_killed_keeper_are_killed(file, start, tmp_path):
    run = start(file({"command": FAMILY + "echo $PPID >> pids; wait"}))
    *pids, keeper = wait_for_pids(tmp_path / "pids", 4)
    os.kill(keeper, signal.SIGKILL)
    assert run.wait(20) == 1
    wait_until(lambda: not any(map(is_running, pids)), "the children to die", 10)


def test_under_nohup_a_hangup_stops_nothing(tmp_path):
    script = "echo $$ > pids; until [ -e go ]; do sleep 0.02; done"
    with subprocess.Popen(["nohup", *KLAMM, "run", "--", "sh", "-c", script]) as run:
        wait_for_pids(tmp_path / "pids", 1)
        run.send_signal(signal.SIGHUP)
        (tmp_path / "go").touch()
    assert run.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_run_stops_everything(file, start, tmp_path, number):
    run = start(file({"command": FAMILY + "wait"}))
    pids = wait_for_pids(tmp_path / "pids", 3)
    run.send_signal(number)
    assert run.wait(20) == (-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not any(map(is_running, pids)), "the children to die", 10)


def test_sigterm_comes_first_and_sigkill_after_the_grace(file, start, tmp_path):
    stubborn = "trap 'echo term >> got' TERM; echo $$ > pids; while :; do sleep 0.05; done"
    # The group's leader dies at once, and its child must still get its grace.
    run = start(file({"command": 'sh -c "$S"; true', "env": {"S": stubborn}, "stop_grace": 1}))
    (pid,) = wait_for_pids(tmp_path / "pids", 1)
    run.send_signal(signal.SIGINT)
    run.wait(20)
    assert (lines_of(tmp_path / "got"), is_running(pid)) == (["term"], False)


def test_a_second_ctrl_c_does_not_wait_for_the_grace(file, start, tmp_path):
    run = start(file({"command": "trap '' TERM; echo $$ > pids; sleep 300", "stop_grace": "1h"}))
    (pid,) = wait_for_pids(tmp_path / "pids", 1)
    run.send_signal(signal.SIGINT)
    assert b"Ctrl-C again" in run.stderr.readline()
    run.send_signal(signal.SIGINT)
    assert (run.wait(20), is_running(pid)) == (130, False)


def test_a_closed_pipe_stops_the_job():
    with subprocess.Popen([*KLAMM, "run", "--", "yes"], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"y\n"
        run.stdout.close()
        assert run.wait(20) > 128


def test_gpus_are_named_within_those_that_the_caller_was_given():
    job = '{"command": "echo $CUDA_VISIBLE_DEVICES", "resources": {"gpu": 2}}'
    env = {"KLAMM_NODE_RESOURCES": "gpu=2", "CUDA_VISIBLE_DEVICES": "5,GPU-7f"}
    assert klamm("run", "-", input=job, env=env).stdout == "5,GPU-7f\n"


def test_a_job_that_its_queue_refuses_is_bad_input():
    work = '[{"name": "q", "max_priority": 1}, {"command": "true", "queue": "q", "priority": 2}]'
    assert "above queue q's max_priority" in klamm("run", "-", input=work, expect=2).stderr


def test_a_job_that_names_no_user_gets_the_login_name(tmp_path):
    jobs = [{"command": "true"}, {"command": "true", "user": "ada"}]
    done = klamm_json("run", write_json(tmp_path / "jobs.json", jobs), env={"LOGNAME": "grace"})
    assert [job["user"] for job in done["jobs"]] == ["grace", "ada"]


def test_a_strict_queue_runs_jobs_in_the_files_order(tmp_path):
    queue = {"type": "queue", "name": "q", "strategy": "strict_fifo", "max_running_jobs": 1}
    order = [str(number) for number in (5, 7, 0, 2, 9, 4, 6, 1, 3, 8)]
    jobs = [{"id": name, "queue": "q", "command": f"echo {name} >> ran"} for name in order]
    klamm("run", write_json(tmp_path / "jobs.json", [queue, *jobs]))
    assert lines_of(tmp_path / "ran") == order
