"""Every service from the image, end to end."""

from contextlib import ExitStack, closing

import pytest
from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from klamm.local.names import SERVICES
from klamm.testing.container_servers import container_servers
from tests.support.engine import COMPOSE, build_image, interpolated
from tests.support.outsider import Outsider
from tests.support.waiting import wait_until


@pytest.mark.timeout(900)
def test_a_job_from_the_host_runs_through_the_images_services_and_not_as_root():
    variables = COMPOSE["services"]["gateway"]["environment"]
    with ExitStack() as stack:
        network = stack.enter_context(Network())
        containers = {}
        # Before the broker, which they must wait for.
        for name in SERVICES:
            container = DockerContainer(build_image(), command=["serve", name], network=network)
            container.with_envs(**{name: interpolated(value) for name, value in variables.items()})
            containers[name] = stack.enter_context(container)
        gateway = containers["gateway"]
        wait_until(lambda: b"waiting for Kafka" in gateway.exec(["healthcheck"]).output, "a probe")
        assert gateway.exec(["healthcheck"]).exit_code == 1

        servers = stack.enter_context(container_servers(network=network))
        for name, container in containers.items():
            wait_until(lambda c=container: c.exec(["healthcheck"]).exit_code == 0, name)
        outsider = stack.enter_context(closing(Outsider(servers.kafka)))
        outsider.submit({"id": "who", "command": "id -u; cat /proc/1/environ"})
        outsider.expect("finished", job_id="who")
        gateway.exec(["klamm", "wait", "who"])
        assert gateway.exec(["klamm", "logs", "who"]).output.decode().splitlines() == [
            "10001",
            "cat: /proc/1/environ: Permission denied",
        ]

        for container in containers.values():
            container.get_wrapped_container().stop(timeout=30)
            assert container.get_wrapped_container().wait()["StatusCode"] == 0
