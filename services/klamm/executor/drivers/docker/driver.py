"""The driver that runs attempts as containers."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from klamm.errors import KlammError
from klamm.executor.driver import Observer, OnOutput, Task
from klamm.executor.drivers.common.containers import ContainerDriver
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.metadata import AttemptInfo, owner_of
from klamm.executor.drivers.common.usage import reading_interval_s
from klamm.executor.drivers.docker.attempt import Container
from klamm.executor.drivers.docker.calls import in_thread, retry_on_outage
from klamm.executor.drivers.docker.config import container_config
from klamm.executor.drivers.docker.engine import Engine, OutageError, RefusedError
from klamm.executor.drivers.docker.guard import Guard
from klamm.executor.drivers.docker.monitor import Sampling
from klamm.service.wall_clock import steady_s
from klamm_schemas.private.spec import Feature

_CLEAN_UP_TIMEOUT_S = 10


class DockerDriver(ContainerDriver[Container]):
    features: tuple[Feature, ...] = ("containers", "watchdogs")
    _sampling: Sampling

    def __init__(
        self,
        engine: Engine,
        home: Path,
        context: RunContext,
        network: str | None,
        pull_timeout_s: float,
    ) -> None:
        self._is_embedded = context.is_embedded
        super().__init__(capped=not self._is_embedded)
        self._engine = engine
        self._context = context
        self._network = network
        self._pull_timeout_s = pull_timeout_s
        self._owner = owner_of(str(home.absolute()))
        # With no broker, there is nothing to be cut off from.
        self._guard = None if self._is_embedded else Guard(home, self._owner)
        self._is_killing = False

    @classmethod
    @asynccontextmanager
    async def start(
        cls, home: Path, context: RunContext, network: str | None, pull_timeout_s: float = math.inf
    ) -> AsyncIterator["DockerDriver"]:
        try:
            engine = await in_thread(Engine)
        except (OutageError, RefusedError) as error:
            raise KlammError(f"cannot use the Docker engine; see DOCKER_HOST: {error}") from None
        driver = cls(engine, home, context, network, pull_timeout_s)
        try:
            yield driver
        finally:
            if driver._is_embedded or driver._is_killing:
                driver.forget(list(driver.attempts))
            await driver.close(0 if driver.attempts else _CLEAN_UP_TIMEOUT_S)

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        await super().catch_up(observer, on_output)
        self._sampling = Sampling(observer.sampled, lambda: reading_interval_s(len(self.attempts)))
        for container_id, info in await retry_on_outage(self._engine.list_attempts, self._owner):
            container = Container(self._engine, info, self._sampling)
            container.id = container_id
            self._track_guarded(container)

    def launch(self, task: Task) -> None:
        config = container_config(
            task, self._context, self._owner, self._network, self._engine.machine
        )
        self._track_guarded(
            Container(
                self._engine,
                AttemptInfo.of(task),
                self._sampling,
                task,
                config,
                self._is_cut_off,
                self._pull_timeout_s,
            )
        )

    def renew(self, at_s: float) -> None:
        if self._guard:
            self._guard.renew(at_s)

    def kill_all(self) -> None:
        self._is_killing = True
        for container in self.attempts.values():
            container.kill()

    def _track_guarded(self, container: Container) -> None:
        if self._guard and container.info.disconnect_s:
            self._guard.ensure_running()
        self.track(container)

    def _is_cut_off(self, info: AttemptInfo) -> bool:
        if self._guard is None or info.disconnect_s is None:
            return False
        return steady_s() >= self._guard.renewed_at + info.disconnect_s
