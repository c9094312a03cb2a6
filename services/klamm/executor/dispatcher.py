"""Presents an executor's drivers as one. It reads an attempt's secrets and picks its driver."""

from dataclasses import replace

from klamm.executor.driver import Observer, OnOutput, RealDriver, Task
from klamm.executor.drivers.common.environment import arguments, variables
from klamm.executor.secrets import SecretError, Secrets
from klamm.service.tasks import run_together
from klamm.service.wall_clock import now_ms
from klamm_schemas.expansion import ExpansionError
from klamm_schemas.private.leases import AttemptId, End
from klamm_schemas.private.spec import Feature

_CANNOT_EXECUTE = 126


class Dispatcher:
    _observer: Observer

    def __init__(
        self, processes: RealDriver | None, containers: RealDriver | None, secrets: Secrets | None
    ) -> None:
        self._processes = processes
        self._containers = containers
        self._drivers = [driver for driver in (processes, containers) if driver]
        self._secrets = secrets

    @property
    def features(self) -> tuple[Feature, ...]:
        found = {feature for driver in self._drivers for feature in driver.features}
        if self._secrets:
            found.add("secrets")
        if not self._processes:
            found.add("no-processes")
        return tuple(sorted(found))

    @property
    def protocol(self) -> int:
        return min(driver.protocol for driver in self._drivers)

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        self._observer = observer
        for driver in self._drivers:
            await driver.catch_up(observer, on_output)

    async def listen(self) -> None:
        await run_together(*(driver.listen() for driver in self._drivers))

    def launch(self, task: Task) -> None:
        attempt = task.present.attempt
        driver = self._containers if task.launch.image else self._processes
        if driver is None:
            self._observer.ended(End(attempt, "lost", None, "its node cannot run it", now_ms()))
            return
        try:
            if task.launch.image:
                # A pod is made later, where an error would stop its driver.
                arguments(task.launch, variables(task))
            driver.launch(self._with_secrets(task) if task.launch.secrets else task)
        except (SecretError, ExpansionError) as error:
            self._observer.ended(End(attempt, "failed", _CANNOT_EXECUTE, str(error), now_ms()))

    def stop(self, attempt: AttemptId) -> None:
        for driver in self._drivers:
            driver.stop(attempt)

    def forget(self, attempts: list[AttemptId]) -> None:
        for driver in self._drivers:
            driver.forget(attempts)

    def renew(self, at_s: float) -> None:
        for driver in self._drivers:
            driver.renew(at_s)

    def kill_all(self) -> None:
        for driver in self._drivers:
            driver.kill_all()

    def _with_secrets(self, task: Task) -> Task:
        if self._secrets is None:
            raise SecretError("its node has no secrets")
        names = task.launch.secrets.items()
        return replace(task, secrets={v: self._secrets.read(task.queue, name) for v, name in names})
