"""Files, results, usage, progress and stops, on the Docker driver and a real engine."""

import io
import os

import docker
import pytest

from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.docker.driver import DockerDriver
from klamm.executor.drivers.docker.engine import Engine, RefusedError
from klamm.executor.host import runs_containers
from klamm.executor.settings import DriverSettings
from klamm_schemas.status import Progress
from tests.support.drivers import CHECKPOINT, in_a_loop, watching
from tests.support.engine import base_image

IMAGE = base_image()
MIB = 2**20


def driving(home, keep=False):
    return watching(DockerDriver.start(home, RunContext({}), "none"), keep=keep)


@pytest.fixture
def app_image():
    """It has a user by name, a folder, and in that a link that leads outside."""
    steps = f"""
        FROM {IMAGE}
        RUN echo app:x:1234:99::/:/bin/sh >> /etc/passwd && mkdir /app && ln -s /etc /app/data
        WORKDIR /app
        USER app
    """
    client = docker.from_env()
    image, _ = client.images.build(fileobj=io.BytesIO(steps.encode()), rm=True, network_mode="none")
    yield image.id
    client.images.remove(image.id, force=True)
    client.close()


@in_a_loop
async def test_files_and_a_row_reach_the_container_and_a_result_comes_back(tmp_path, app_image):
    script = """#!/bin/sh
    test ! -e /etc/é || exit 1
    echo "$PWD $1 $(cat data/é) $(stat -c %u:%g data/é) $KEY" > $KLAMM_RESULT_FILE
    """
    job = {"command": ["./run.sh", "$(CELL)"], "files": {"run.sh": script, "data/é": "ü"}}
    job |= {"row": {"CELL": "$(X) $$"}, "secret_values": {"KEY": "hunter2"}}
    async with driving(tmp_path, keep=True) as node:
        plain = await node.run(image=IMAGE, **job)
        assert plain.result == "/klamm $(X) $$ ü 0:0 [secret]\n", plain
        end = await node.run(image=app_image, **job)
        assert end.result == "/app $(X) $$ ü 1234:99 [secret]\n", end
        job = {"command": "touch new", "files": {"a": ""}, "working_dir": "sub"}
        end = await node.run(image=app_image, **job)
        assert (end.state, end.result) == ("succeeded", None)
    async with driving(tmp_path) as node:
        assert (await node.end_of(plain.attempt)).result == plain.result
        await node.until(lambda: len(node.ends) == 3)


@in_a_loop
async def test_a_result_that_cannot_be_kept_fails_its_attempt(tmp_path):
    faults = {
        "head -c 65537 /dev/zero >": "is too large: 65537 bytes",
        r"printf '\377' >": "is not UTF-8",
        "mkfifo": "is not a regular file",
        "ln -s /etc/passwd": "is not a regular file",
    }
    async with driving(tmp_path) as node:
        for command, fault in faults.items():
            end = await node.run(image=IMAGE, command=f"{command} $KLAMM_RESULT_FILE")
            assert (end.state, fault in end.message) == ("failed", True), end


@in_a_loop
async def test_usage_and_progress_are_sampled_and_memory_can_run_out(tmp_path):
    hold = "ballast=$(head -c {} /dev/zero | tr '\\0' x)"
    script = f"{hold.format('20M')}; echo 0.4 epoch 4 > $KLAMM_PROGRESS_FILE; sleep 300"
    async with driving(tmp_path) as node:
        attempt = node.launch(image=IMAGE, command=script)
        samples = node.samples[attempt]
        await node.until(lambda: len(samples) > 1 and samples[-2].progress)
        assert samples[-1].progress == Progress(fraction=0.4, message="epoch 4")
        assert 20 * MIB < samples[-1].memory_bytes < 200 * MIB
        node.driver.stop(attempt)
        end = await node.end_of(attempt)
        assert (end.exit_code, end.usage.cpu_seconds > 0) == (143, True)
        assert end.usage.max_memory_bytes > 20 * MIB

        end = await node.run(image=IMAGE, command=hold.format("99M"), resources={"memory": "16Mi"})
        assert end.cause == "out_of_memory"
        assert end.message.endswith("its limit was 16Mi, and its peak was 16Mi")


@in_a_loop
async def test_a_stall_and_a_timeout_are_causes_and_the_script_keeps_its_exit_code(tmp_path):
    job = {"image": IMAGE, "files": {"train": CHECKPOINT}}
    working = "for n in 1 2 3 4 5 6 7 8; do echo same > $KLAMM_PROGRESS_FILE; sleep 0.5; done"
    async with driving(tmp_path) as node:
        cases = {
            node.launch(command="./train 75", stall_timeout=2, **job): (75, "stall"),
            node.launch(command="cd . && ./train 75; echo next", timeout=3, **job): (75, "timeout"),
            node.launch(command=["./train", "0"], timeout=3, **job): (0, "timeout"),
        }
        busy = node.launch(command=working, stall_timeout=2, **job)
        for attempt, expected in cases.items():
            end = await node.end_of(attempt)
            assert (end.state, end.exit_code, end.cause) == ("failed", *expected)
            assert node.logs[attempt] == "up\nsaved\n"
        assert (await node.end_of(busy)).state == "succeeded"


@in_a_loop
async def test_an_engine_that_will_not_look_for_a_result_fails_no_attempt(tmp_path, monkeypatch):
    def refuse(engine, container, path):
        raise RefusedError("Forbidden")

    monkeypatch.setattr(Engine, "stat_file", refuse)
    async with driving(tmp_path) as node:
        end = await node.run(image=IMAGE, command="true")
    assert (end.state, end.result) == ("succeeded", None)
    assert "Forbidden" in end.message


@in_a_loop
async def test_shared_memory_is_larger_than_dockers_default(tmp_path):
    async with driving(tmp_path) as node:
        end = await node.run(image=IMAGE, command="head -c 100000000 /dev/zero > /dev/shm/batch")
    assert end.state == "succeeded"


def test_the_engine_is_found_through_the_current_context(tmp_path, monkeypatch):
    host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    for name, address in (("own", host), ("dead", f"unix://{tmp_path}/none")):
        docker.ContextAPI.create_context(name, host=address)
        docker.ContextAPI.set_current_context(name)
        assert runs_containers(DriverSettings()) == (name == "own")
