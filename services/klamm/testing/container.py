"""Klamm for testcontainers."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from testcontainers.core.container import DockerContainer

from klamm.client.blocking import Client
from klamm.local.cluster.folder import HOST
from klamm.local.cluster.servers import free_ports
from klamm.local.names import SERVICES
from klamm.testing.container_servers import (
    KAFKA_ON_NETWORK,
    REDIS_ON_NETWORK,
    check_running,
    container_servers,
    publish,
)
from klamm.testing.image import installed_image
from klamm.testing.servers import Servers
from klamm.testing.services import SETTINGS, new_token, wait_until_ready

_GATEWAY_PORT = 8470
_SERVE_ALL = 'for name; do python -m klamm serve "$name" & done; wait -n'
"""It exits as soon as one service does."""


class KlammContainer(DockerContainer):
    """Klamm's services in one container, with Kafka and Redis in two more. Jobs run in the first.

    Without an image, here or in KLAMM_IMAGE, one is built from the installed package. Once it has
    started, it has the attributes `kafka`, `redis`, `gateway`, `token` and `client`.
    """

    def __init__(
        self,
        image: str | None = None,
        *,
        servers: Servers | None = None,
        services: Sequence[str] = SERVICES,
        **options: Any,
    ) -> None:
        """`servers` are those of `container_servers`, if they run already."""
        super().__init__(
            image or os.environ.get("KLAMM_IMAGE") or installed_image(),
            command=shlex.join(["-c", _SERVE_ALL, "serve", *services]),
            entrypoint="bash",
            **options,
        )
        self._servers, self._has_executor = servers, "executor" in services
        self._started = ExitStack()
        self.token = new_token()
        self.env = SETTINGS | {
            "KLAMM_KAFKA": KAFKA_ON_NETWORK,
            "KLAMM_REDIS": REDIS_ON_NETWORK,
            "KLAMM_TOKEN": self.token,
            "KLAMM_GATEWAY_ADDRESS": f"0.0.0.0:{_GATEWAY_PORT}",
            # The services would all want the image's one port for their probes.
            "KLAMM_HEALTH_ADDRESS": "",
            **self.env,
        }

    def start(self) -> Self:
        servers = self._servers or self._started.enter_context(container_servers())
        (port,) = free_ports([None])
        publish(self, _GATEWAY_PORT, port)
        self.with_network(servers.network)
        super().start()
        self.kafka, self.redis, self.gateway = servers.kafka, servers.redis, f"http://{HOST}:{port}"
        self.client = self._started.enter_context(Client(self.gateway, self.token))
        wait_until_ready(self.client, lambda: check_running(self), with_node=self._has_executor)
        return self

    def stop(self, force: bool = True, delete_volume: bool = True) -> None:
        with self._started:
            super().stop(force, delete_volume)
