"""Starts the drivers that run attempts on this machine."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path

from klamm.errors import KlammError
from klamm.executor.dispatcher import Dispatcher
from klamm.executor.driver import RealDriver
from klamm.executor.drivers.common.cgroups import ControlGroups
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.metadata import owner_of
from klamm.executor.drivers.common.users import grant_access
from klamm.executor.drivers.process.driver import ProcessDriver
from klamm.executor.settings import DriverSettings

_DOCKER_SOCKET = Path("/var/run/docker.sock")


def runs_containers(settings: DriverSettings) -> bool:
    if settings.drivers:
        return "docker" in settings.drivers
    contexts = Path(
        os.environ.get("DOCKER_CONFIG") or os.environ.get("HOME", "") + "/.docker", "contexts"
    )
    if not ("DOCKER_HOST" in os.environ or _DOCKER_SOCKET.exists() or os.access(contexts, os.F_OK)):
        return False
    # Only now, since Docker's library is slow to load.
    from klamm.executor.drivers.docker.engine import engine_answers

    return engine_answers()


def find_cgroups(settings: DriverSettings, home: Path) -> ControlGroups | None:
    if settings.enforce_limits is False:
        return None
    cgroups = ControlGroups.find(owner_of(str(home.absolute())))
    if settings.enforce_limits and cgroups.missing:
        raise KlammError(
            f"KLAMM_ENFORCE_LIMITS: cannot limit {' or '.join(cgroups.missing)} here; the "
            "executor needs a control group of its own, as from systemd's Delegate=yes"
        )
    return cgroups


@asynccontextmanager
async def host_drivers(
    home: Path,
    context: RunContext,
    settings: DriverSettings,
    cgroups: ControlGroups | None,
    *,
    with_docker: bool,
) -> AsyncIterator[Dispatcher]:
    secrets = settings.secrets()
    processes: RealDriver | None = None
    containers: RealDriver | None = None
    async with AsyncExitStack() as stack:
        stack.enter_context(_locked(home))
        if with_docker:
            from klamm.executor.drivers.docker.driver import DockerDriver

            pull_timeout_s = settings.docker_pull_timeout.total_seconds()
            starting = DockerDriver.start(home, context, settings.docker_network, pull_timeout_s)
            containers = await stack.enter_async_context(starting)
        if "process" in settings.drivers or not settings.drivers:
            if context.user:
                grant_access(context.user, home)
            context = replace(context, has_secrets=secrets is not None)
            processes = await stack.enter_async_context(ProcessDriver.start(home, context, cgroups))
        yield Dispatcher(processes, containers, secrets)


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home / "executor.lock").open("w")
        # Or a job's user could hold it, and keep the next executor out.
        os.fchmod(lock.fileno(), 0o600)
    except OSError as error:
        raise KlammError(f"cannot use {home}; set KLAMM_EXECUTOR_DIR: {error}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KlammError(
                f"another executor is using {home}; give each its own KLAMM_NODE_NAME"
            ) from None
        yield
