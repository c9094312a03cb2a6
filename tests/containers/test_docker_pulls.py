"""Pulls from a registry on loopback that is busy, empty or silent."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.docker import pull
from klamm.executor.drivers.docker.driver import DockerDriver
from tests.support.drivers import in_a_loop, watching


@pytest.fixture(scope="module")
def registry():
    """An image's name is the status that it is answered with."""
    is_over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("/")[2]
            if name == "silent":
                is_over.wait()
                return
            self.send_response(int(name or 200))
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        is_over.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "state", "retries"), [("429", "lost", 1), ("503", "lost", 1), ("404", "failed", 0)]
)
@in_a_loop
async def test_only_a_missing_image_costs_a_retry(
    tmp_path, monkeypatch, registry, name, state, retries
):
    monkeypatch.setattr(pull, "_WAITS_S", (0,))
    async with watching(DockerDriver.start(tmp_path, RunContext({}), "none")) as node:
        end = await node.run(image=f"{registry}/{name}:1")
    assert end.state == state, end.message
    assert sum("is busy" in cause for cause in node.delays[end.attempt]) == retries


@in_a_loop
async def test_a_pull_that_hangs_is_given_up(tmp_path, registry):
    async with watching(DockerDriver.start(tmp_path, RunContext({}), "none", 1)) as node:
        end = await node.run(image=f"{registry}/silent:1")
    assert (end.state, end.message.endswith("it took over 1s")) == ("lost", True)
