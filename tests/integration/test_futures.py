"""Python functions on a cluster."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
import venv
from concurrent.futures import as_completed, wait
from dataclasses import dataclass

import pytest

from klamm import BadInputError, Client, ForbiddenError
from klamm.futures import CallError, Executor, RemoteError, worker
from klamm_schemas.headers import RERUN_OF
from tests.support.deployment import Deployment
from tests.support.examples import example
from tests.support.waiting import lines_of, wait_until


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("futures")
    with Deployment(servers, folder, keyring_file=folder / "keyring") as made:
        yield made.start()


@pytest.fixture
def labels(request):
    return {"test": request.node.name}


@pytest.fixture
def executor(client, labels):
    with Executor(client, labels=labels) as made:
        yield made


@pytest.fixture
def block(tmp_path):
    """A function that returns once `block.gate` exists."""
    gate = tmp_path / "gate"

    def function(value=None):
        while not gate.exists():
            time.sleep(0.02)
        return value

    function.gate = gate
    yield function
    gate.touch()


def only_job(client, labels, state=None):
    (job,) = wait_until(lambda: list(client.jobs(labels=labels, state=state)), f"a {state} job")
    return job


def test_the_guide(cluster):
    assert example("how-to/functions.md", "map").run(cluster) == "332833500\n(3, 1)\n"


def test_closures_classes_and_the_callers_modules_go_there_and_back(
    executor, tmp_path, monkeypatch
):
    # It hides a module of the standard library, and must do so on the node too.
    (tmp_path / "tabnanny.py").write_text("def shout(text): return text.upper()")
    monkeypatch.syspath_prepend(tmp_path)
    shout, offset = __import__("tabnanny").shout, 10

    @dataclass
    class Point:
        x: int

    moved = executor.submit(lambda point, *, by: Point(point.x + by + offset), Point(1), by=2)
    assert executor.submit(shout, "$(home) $$ é").result() == "$(HOME) $$ É"
    assert moved.result() == Point(13)


def test_a_map_is_one_job_and_keeps_its_order(executor, client, labels):
    sums = executor.map(lambda a, b: a + b, range(10), range(0, 1000, 10), chunksize=3)
    assert list(sums) == list(range(0, 110, 11))
    assert only_job(client, labels).completions == 4
    assert list(executor.map(abs, [])) == []


def test_many_trivial_calls_are_sent_in_chunks_unasked(executor, client, labels):
    assert list(executor.map(lambda n: -n, range(1000))) == [-n for n in range(1000)]
    *_, first = client.jobs(labels=labels)
    assert first.completions == 17


def test_the_calls_after_a_slow_or_large_one_are_put_off_and_made_once(executor, tmp_path):
    def call(number):
        with (tmp_path / "calls").open("a") as file:
            print(number, file=file)
        time.sleep(0.6 * (number == 30))
        return bytes(30_000 * (number < 3))

    assert sum(map(len, executor.map(call, range(160)))) == 90_000
    assert sorted(map(int, lines_of(tmp_path / "calls"))) == list(range(160))


def test_a_map_that_does_not_fit_one_job_takes_several(executor, client, labels):
    sizes = range(80_000, 80_008)
    assert list(executor.map(len, map(bytes, sizes))) == list(sizes)
    assert sorted(job.completions for job in client.jobs(labels=labels)) == [2, 6]


def test_futures_come_as_they_complete(executor, block):
    slow, quick = executor.submit(block, "slow"), executor.submit(str, "quick")
    completed = as_completed([slow, quick])
    assert next(completed).result() == "quick"
    wait_until(slow.running, "the call to start")
    assert not slow.cancel()
    block.gate.touch()
    assert next(completed).result() == "slow"


def test_an_error_comes_after_the_values_before_it_with_its_remote_traceback(executor):
    def invert(number):
        return 1 / number

    values = executor.map(invert, [1, *[0] * 500], chunksize=501)
    assert next(values) == 1
    with pytest.raises(ZeroDivisionError) as caught:
        next(values)
    assert isinstance(caught.value.__cause__, RemoteError)
    assert "in invert" in str(caught.value.__cause__)


def test_odd_errors_and_callbacks_leave_no_future_waiting(executor, block):
    @dataclass(frozen=True)
    class FrozenError(Exception):
        pass

    def throw():
        raise FrozenError

    exiting = executor.submit(lambda: sys.exit(block(3)))
    exiting.add_done_callback(lambda future: future.result())
    other = executor.submit(block, "other")
    assert isinstance(executor.submit(throw).exception(), FrozenError)
    block.gate.touch()
    assert (exiting.exception().code, other.result()) == (3, "other")


def test_what_cannot_come_back_is_named(executor):
    class PickyError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def throw(kind, *arguments):
        raise kind(*arguments)

    causes = {
        "value is too large: .* limit is 49152": executor.submit(bytes, 49_152),
        "returned cannot be pickled": executor.submit(lambda: threading.Lock()),
        "brought back: .*PickyError: 1 and 2": executor.submit(throw, PickyError, 1, 2),
        "brought back: ValueError: xxx": executor.submit(lambda: throw(ValueError, "x" * 10**5)),
        "exited before the call returned": executor.submit(os._exit, 0),
        "failed on node .*SIGKILL.*klamm logs": executor.submit(lambda: os.kill(os.getpid(), 9)),
    }
    assert executor.submit(bytes, 49_000).result() == bytes(49_000)
    for cause, future in causes.items():
        with pytest.raises(CallError, match=cause):
            future.result()


def test_a_call_whose_process_dies_is_retried(client):
    def flaky():
        return "second" if os.environ["KLAMM_ATTEMPT"] == "2" else os._exit(1)

    with Executor(client, backoff_limit=1, reschedule={"delay": "10ms"}) as executor:
        assert executor.submit(flaky).result() == "second"


def test_a_python_that_does_not_fit_is_named(client, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare")
    with Executor(client, python=tmp_path / "bare/bin/python") as executor:
        assert "cloudpickle is not installed" in str(executor.submit(int).exception())
    monkeypatch.setattr(worker, "python_version", lambda: "cpython 3.99")
    with Executor(client) as executor:
        assert "the caller has cpython 3.99, and" in str(executor.submit(int).exception())


def test_a_refusal_reaches_the_futures(client, cluster):
    with Executor(client, timeout="soon") as executor, pytest.raises(BadInputError, match="time"):
        executor.submit(int).result()
    with Client(cluster.env["KLAMM_GATEWAY"], "wrong") as stranger, Executor(stranger) as executor:
        assert isinstance(executor.submit(int).exception(), ForbiddenError)


def test_cancelling_a_future_cancels_its_job(client, labels):
    with Executor(client, labels=labels, suspend=True) as executor:
        future = executor.submit(int)
        job = only_job(client, labels)
        assert future.cancel()
        assert wait([future], timeout=60).done == {future}
    assert client.wait(job).state == "cancelled"


def test_a_job_that_somebody_cancels_fails_its_future(executor, client, labels, block):
    future = executor.submit(block)
    client.cancel(only_job(client, labels, "running"))
    with pytest.raises(CallError, match="was cancelled"):
        future.result()


def test_a_map_that_times_out_cancels_its_job(executor, client, labels, block):
    values = executor.map(block, range(2), timeout=0)
    job = only_job(client, labels, "running")
    with pytest.raises(TimeoutError):
        next(values)
    assert client.wait(job).state == "cancelled"


def test_shutting_down_cancels_what_waits_and_takes_no_more(client):
    executor = Executor(client, suspend=True)
    futures = [executor.submit(int) for _ in range(3)]
    executor.shutdown(cancel_futures=True)
    assert all(future.cancelled() for future in futures)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


def test_ctrl_c_cancels_what_runs(cluster, client, labels):
    program = (
        "import signal, time, klamm.futures\n"
        # A test run that a shell put in the background ignores the signal, as do its children.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with klamm.futures.Executor(labels={labels}) as executor:\n"
        "    executor.submit(time.sleep, 600)"
    )
    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | cluster.env) as script:
        job = only_job(client, labels, "running")
        script.send_signal(signal.SIGINT)
    assert client.wait(job, timeout=60).state == "cancelled"


def test_the_result_of_a_strangers_rerun_is_not_unpickled(executor, cluster, client, labels, block):
    future = executor.submit(block, "own")
    job = only_job(client, labels, "running")
    forged = worker.to_text([("failed", b"", "forged")])
    command = f"printf %s {shlex.quote(forged)} > $KLAMM_RESULT_FILE"
    publish_rerun(cluster, job, {"id": "stranger", "command": command})
    wait_until(lambda: client.results(job).results, "the stranger's result")
    block.gate.touch()
    assert future.result() == "own"
    assert client.results(job).results[0].result == forged


def publish_rerun(cluster, original, job):
    value = json.dumps({"type": "submit", "job": job})
    headers = {RERUN_OF: original.uid}
    cluster.outsider.producer.produce(
        cluster.prefix + "commands", value, job["id"], headers=headers
    )
    cluster.outsider.producer.flush()


def test_calls_outlast_a_killed_gateway(executor, cluster, client, labels, block):
    before = executor.submit(block, "before")
    wait_until(before.running, "the call to start")
    cluster["gateway"].kill()
    block.gate.touch()
    during, unwanted = executor.submit(str, "during"), executor.submit(str, "unwanted")
    sent = executor._tracker._jobs
    wait_until(lambda: sum(job.may_exist for job in list(sent.values())) == 3, "a try to send")
    assert unwanted.cancel()
    cluster["gateway"].start()
    assert (before.result(), during.result()) == ("before", "during")
    executor.shutdown()
    ends = [client.wait(job) for job in client.jobs(labels=labels)]
    assert sorted((end.state, len(end.attempts)) for end in ends) == [
        ("cancelled", 0),
        ("succeeded", 1),
        ("succeeded", 1),
    ]


def test_a_cancel_waits_for_a_view_that_is_behind(cluster, client, labels):
    token = cluster.klamm("token", "create", "caller", "--role=submit", "--queue=default")
    with Client(cluster.env["KLAMM_GATEWAY"], token.stdout.strip()) as own:
        cluster["projector"].process.send_signal(signal.SIGSTOP)
        try:
            executor, answers, send = Executor(own, labels=labels, suspend=True), [], own.send
            own.send = lambda commands: (answers.append(r.type) or r for r in send(commands))
            future = executor.submit(int)
            wait_until(lambda: "accepted" in answers, "the submit's answer")
            assert future.cancel()
            wait_until(lambda: "not_found" in answers, "a cancel that misses")
        finally:
            cluster["projector"].process.send_signal(signal.SIGCONT)
        executor.shutdown()
    assert client.wait(only_job(client, labels)).state == "cancelled"
