"""Files, results, usage, progress and stops, on the process driver and its real keeper."""

import asyncio
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from klamm.executor.drivers.common.cgroups import ControlGroups
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.users import User
from klamm.executor.drivers.process.driver import KeeperDiedError, ProcessDriver
from klamm.executor.drivers.process.keeper import SOCKET_NAME
from klamm.executor.drivers.process.keeper.outbox import Outbox
from klamm.identity import identity
from klamm_schemas.limits import MAX_RESULT_BYTES
from klamm_schemas.private.spec import PROTOCOL
from klamm_schemas.status import Progress
from tests.support.drivers import CHECKPOINT, in_a_loop, task_of, watching
from tests.support.waiting import wait_until

MIB = 2**20
CGROUPS = ControlGroups.find("driver-tests")
PYTHON = [sys.executable, "-S", "-c"]


def driving(home, cgroups=None, keep=False, **context):
    context = RunContext({"PATH": os.environ["PATH"]}, **context)
    return watching(ProcessDriver.start(home, context, cgroups), keep=keep)


@in_a_loop
async def test_files_and_a_row_reach_the_attempt_and_not_the_users_folder(tmp_path):
    (tmp_path / "run.sh").write_text("mine")
    script = '#!/bin/sh\ncat data/é.txt; echo "$1 $CELL ${PWD##*/}"; test ! -x data/é.txt'
    job = {"files": {"run.sh": script, "data/é.txt": "ü\r\n"}, "working_dir": "sub"}
    async with driving(tmp_path, directory=tmp_path) as node:
        row = {"CELL": "$(KLAMM_INDEX) $$"}
        end = await node.run(command=["./run.sh", "$(CELL)"], row=row, templated=True, **job)
        assert end.state == "succeeded"
        assert node.logs[end.attempt] == "ü\r\n$(KLAMM_INDEX) $$ $(KLAMM_INDEX) $$ sub\n"

        # As `--ignore-image` leaves a job.
        task = task_of(command="true", image="i", files={"run.sh": ""}, working_dir=str(tmp_path))
        node.driver.launch(task := type(task)(task.present, "a", replace(task.launch, image=None)))
        assert "outside its scratch folder" in (await node.end_of(task.present.attempt)).message

        end = await node.run(command=["./a"], files={"a": "#!/bin/sh\r\n"})
        assert end.message == r"cannot start ./a: '#!/bin/sh\r' names no program"
    assert (tmp_path / "run.sh").read_text() == "mine"


@in_a_loop
async def test_short_attempts_in_a_row_each_get_an_empty_folder_of_their_own(tmp_path):
    look = 'echo "$(pwd) $(stat -c %a .) $(ls -A)"'
    async with driving(tmp_path) as node:
        for change in ("true", "true", "touch a", "true", "chmod 777 .", "true"):
            end = await node.run(command=f"{look}; {change}")
            own = tmp_path / "scratch" / str(end.attempt).replace("/", "-")
            assert node.logs[end.attempt] == f"{own} 700 \n"
        await node.until(lambda: not list(tmp_path.glob("scratch/*")))


@pytest.mark.parametrize("folder", [None, "/"])
@in_a_loop
async def test_an_attempt_gets_a_session_and_no_descriptor_or_signal_of_the_keeper(
    tmp_path, folder
):
    look = "ls /proc/$$/fd; cut -d' ' -f1,6 /proc/$$/stat; grep SigIgn /proc/$$/status"
    async with driving(tmp_path) as node:
        end = await node.run(command=look, working_dir=folder)
    *descriptors, pid, session, _, ignored = node.logs[end.attempt].split()
    assert descriptors == ["0", "1", "2"]
    assert pid == session
    assert not any(int(ignored, 16) & 1 << (each - 1) for each in (signal.SIGPIPE, signal.SIGXFSZ))


@in_a_loop
async def test_an_attempt_that_kills_its_keeper_at_once_is_killed_too(tmp_path):
    async def launch_among_others():
        async with driving(tmp_path) as node:
            node.launch(command=f"echo $$ > {tmp_path}/pid; kill -9 $PPID; exec sleep 60")
            for _ in range(50):
                node.launch(command=["true"])
            await node.listening

    with pytest.raises(KeeperDiedError):
        await launch_among_others()
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: identity(pid) is None, "the attempt to be killed", timeout_s=20)


@in_a_loop
async def test_a_program_is_found_on_the_jobs_own_path_as_it_is_now(tmp_path):
    def install(folder, text):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "tool").write_text(text)
        (tmp_path / folder / "tool").chmod(0o755)

    async def exit_code(path=f"{tmp_path}/a:{tmp_path}/b", **job):
        return (await node.run(command=["tool"], env={"PATH": path}, **job)).exit_code

    async with driving(tmp_path) as node:
        assert await exit_code() == 127
        install("b", "#!/bin/sh\nexit 2")
        assert await exit_code() == 2
        install("a", "#!/no/such/shell")
        assert await exit_code() == 2
        install("a", "#!/bin/sh\nexit 1")
        assert await exit_code() == 1
        assert await exit_code(f".:{tmp_path}/a", files={"tool": "#!/bin/sh\nexit 3"}) == 3


@in_a_loop
async def test_a_result_is_whole_or_its_attempt_fails(tmp_path):
    (tmp_path / "other").write_text("not its own")
    faults = {
        f"head -c {MAX_RESULT_BYTES + 1} /dev/zero >": "is too large: 65537 bytes",
        r"printf 'ab\377' >": "is not UTF-8 text, at byte 2",
        "mkfifo $KLAMM_PROGRESS_FILE": "is not a regular file",
        "mkdir": "is not a regular file",
        f"ln -s {tmp_path}/other": "is not a regular file",
    }
    results = {
        "echo é $KEY >": "é [secret]\n",
        f"head -c {MAX_RESULT_BYTES} /dev/zero >": "\0" * MAX_RESULT_BYTES,
        "true": None,
    }
    async with driving(tmp_path) as node:
        for command, fault in faults.items():
            end = await node.run(command=f"{command} $KLAMM_RESULT_FILE")
            assert (end.state, end.result, fault in end.message) == ("failed", None, True), end
        for command, result in results.items():
            secret = {"KEY": "hunter2"}
            end = await node.run(command=f"{command} $KLAMM_RESULT_FILE", secret_values=secret)
            assert (end.state, end.result) == ("succeeded", result)
        assert (await node.run(command="echo 1 > $KLAMM_RESULT_FILE; false")).result is None
        await node.until(lambda: not list(tmp_path.glob("scratch/*")))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run jobs as another user")
@in_a_loop
async def test_the_jobs_user_owns_its_files_and_must_own_its_result():
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder)).chmod(0o711)
        (home / "other").write_text("root's")
        (home / "other").chmod(0o666)
        async with driving(home, user=User("job", 12345, 12345, [])) as node:
            end = await node.run(command="stat -c %u d d/f > $KLAMM_RESULT_FILE", files={"d/f": ""})
            assert end.result == "12345\n12345\n"
            end = await node.run(command=f"ln {home}/other $KLAMM_RESULT_FILE")
            assert "belongs to another user" in end.message


@pytest.mark.parametrize("result", [None, "42"])
def test_an_attempt_that_has_closed_its_scratch_folder_still_succeeds(result):
    before = os.geteuid()
    os.seteuid(before or 12345)
    try:
        with tempfile.TemporaryDirectory() as folder:
            if result:
                Path(folder, "result").write_text(result)
            Path(folder).chmod(0o400)
            assert Outbox(f"{folder}/result", "", None, []).result() == result
    finally:
        os.seteuid(before)


@in_a_loop
async def test_the_next_executor_gets_the_result_and_the_usage(tmp_path):
    async with driving(tmp_path, keep=True) as node:
        first = await node.run(command="echo 42 > $KLAMM_RESULT_FILE")
    async with driving(tmp_path) as node:
        assert await node.end_of(first.attempt) == first
    assert (first.result, first.usage.max_memory_bytes > 0) == ("42\n", True)


@in_a_loop
async def test_usage_counts_every_process_and_samples_show_progress(tmp_path):
    work = """
import os, time
ballast = b'x' * 40 * 2**20
while time.process_time() < 0.1: pass
print('ready', flush=True)
time.sleep(300)
"""
    both = '("$0" -Sc "$1" &); echo 0.4 epoch 4 > $KLAMM_PROGRESS_FILE; exec "$0" -Sc "$1"'
    async with driving(tmp_path) as node:
        busy = node.launch(command=["sh", "-c", both, sys.executable, work])
        idle = node.launch(command=["sleep", "300"])
        spike = node.launch(command=[*PYTHON, "b'x' * 100 * 2**20"])
        await node.until(lambda: node.logs[busy].count("ready") == 2 and node.samples[idle])
        node.samples[busy].clear()
        (sample, *_) = await node.until(lambda: node.samples[busy])
        assert sample.progress == Progress(fraction=0.4, message="epoch 4")
        assert 80 * MIB < sample.memory_bytes < 120 * MIB
        node.driver.kill_all()
        usage = (await node.end_of(busy)).usage
        assert 0.2 <= usage.cpu_seconds < 2
        assert 80 * MIB < usage.max_memory_bytes < 120 * MIB
        assert (await node.end_of(spike)).usage.max_memory_bytes > 100 * MIB
        # Not the keeper's peak, which every process that it starts inherits.
        assert (await node.end_of(idle)).usage.max_memory_bytes < 5 * MIB


@pytest.mark.skipif(bool(CGROUPS.missing), reason="this host allows no limits")
@in_a_loop
async def test_running_out_of_memory_is_a_cause_and_cached_files_are_not_use(tmp_path):
    small = {"resources": {"memory": "64Mi"}}
    async with driving(tmp_path, CGROUPS) as node:
        end = await node.run(command=[*PYTHON, "b'x' * 200 * 2**20"], **small)
        assert end.cause == "out_of_memory"
        assert "its limit was 64Mi, and its peak was 6" in end.message
        end = await node.run(command="head -c 40M /dev/zero > file; stat -fc %T .", **small)
        is_in_memory = node.logs[end.attempt] == "tmpfs\n"
        assert (end.usage.max_memory_bytes > 30 * MIB) == is_in_memory


@in_a_loop
async def test_only_an_attempt_without_output_and_progress_stalls(tmp_path):
    def repeating(step):
        return f"head -c 2M /dev/zero; for n in $(seq 20); do {step}; sleep 0.1; done"

    async with driving(tmp_path) as node:
        hung, talking, working, late = (
            node.launch(command="echo up; sleep 300", stall_timeout="200ms"),
            node.launch(command=repeating("echo"), stall_timeout="1500ms"),
            node.launch(command=repeating("echo same > $KLAMM_PROGRESS_FILE"), stall_timeout=1.5),
            node.launch(command="trap 'exit 0' TERM; sleep 300 & wait", timeout=1),
        )
        end = await node.end_of(hung)
        assert (end.state, end.exit_code, end.cause) == ("failed", 143, "stall")
        assert end.message == "it stalled, with no output and no progress for 0.2s"
        end = await node.end_of(late)
        assert (end.state, end.exit_code, end.cause) == ("failed", 0, "timeout")
        assert [(await node.end_of(a)).state for a in (talking, working)] == ["succeeded"] * 2
        assert "has reached its cap" in node.logs[talking]


@in_a_loop
async def test_a_stopped_script_has_its_grace_and_its_exit_code_in_any_form(tmp_path):
    cases = [
        (["./train", "75"], 75),
        ("./train 75", 75),
        ("cd . && ./train 75", 75),
        ("./train 75; echo next", 75),
        ("sleep 300 & ./train 75 || echo next", 75),
        ("./train 0; echo next", 143),
    ]
    async with driving(tmp_path) as node:
        attempts = [node.launch(command=form, files={"train": CHECKPOINT}) for form, _ in cases]
        await node.until(lambda: all(node.logs[attempt] for attempt in attempts))
        for attempt in attempts:
            node.driver.stop(attempt)
        codes = [(await node.end_of(attempt)).exit_code for attempt in attempts]
        assert codes == [code for _, code in cases]
        assert {node.logs[attempt] for attempt in attempts} == {"up\nsaved\n"}


@in_a_loop
async def test_a_program_that_has_replaced_the_shell_is_stopped_as_a_list_is(tmp_path):
    parent = """
import os, signal, sys
if os.fork() == 0:
    os.read(os.open('ready', os.O_RDONLY), 1)
    os.execl('./train', 'train', '9')
if sys.argv[1:]:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
open('ready', 'w').close()
os.wait()
sys.exit(75)
"""
    job = {"files": {"train": CHECKPOINT, "parent.py": parent}, "stop_grace": 5}
    command = f"mkfifo ready; exec {sys.executable} -S parent.py"
    async with driving(tmp_path) as node:
        attempts = [node.launch(command=f"{command} {word}", **job) for word in ("", "block")]
        await node.until(lambda: all(node.logs[attempt] for attempt in attempts))
        for attempt in attempts:
            node.driver.stop(attempt)
        assert [(await node.end_of(attempt)).exit_code for attempt in attempts] == [143, 75]


@in_a_loop
async def test_an_older_keeper_gets_no_new_field_and_is_replaced_once_it_is_empty(tmp_path):
    requests = []

    async def old_keeper(reader, writer):
        writer.write(b'["held", "old/0/1", ["a", "n", [], []]]\n["hello", 2]\n')
        async for line in reader:
            if (message := json.loads(line))[0] == "launch":
                requests.append(message[2])
                for name in (message[1], "old/0/1"):
                    writer.write(f'["ended", "{name}", "succeeded", 0, "", 1]\n'.encode())
        writer.close()

    server = await asyncio.start_unix_server(old_keeper, tmp_path / SOCKET_NAME)
    async with server, driving(tmp_path) as node:
        assert ((await node.run(command="true")).usage, node.driver.protocol) == (None, 1)
        assert not requests[0].keys() & {"files", "outbox", "stall_s", "is_shell"}
        await node.until(lambda: len(node.ends) == 2)
        node.driver.forget(list(node.ends))
        assert node.driver.protocol == PROTOCOL
        assert (await node.run(command="echo new > $KLAMM_RESULT_FILE")).result == "new\n"
