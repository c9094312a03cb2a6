"""Runs an executor on Kafka, with this machine as its node or with those of a Kubernetes."""

import asyncio
import ctypes
import os
from collections.abc import Callable

import structlog
from msgspec.structs import replace
from platformdirs import user_state_path

from klamm.executor.agent import Agent, FencedError
from klamm.executor.driver import RealDriver
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.environment import inheritable_variables
from klamm.executor.drivers.common.users import find_user
from klamm.executor.host import find_cgroups, host_drivers, runs_containers
from klamm.executor.link import Link
from klamm.executor.node import NodeSettings, gpu_names, local_node
from klamm.executor.settings import DriverSettings
from klamm.executor.watchdog import Watchdog
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm.service.tasks import run_together
from klamm.service.wall_clock import now_ms, steady_s
from klamm_schemas.private.leases import NodeSpec

_LAST_REPORT_TIMEOUT_S = 5
_PROTOCOL_CHECK_S = 0.5
_PR_SET_DUMPABLE = 4

log = structlog.get_logger()


async def serve_executor(settings: ServiceSettings, health: Health) -> None:
    node_settings, driver_settings = NodeSettings.load(), DriverSettings.load()
    clients = Clients(settings, "executor")
    if driver_settings.drivers == ["kubernetes"]:
        from klamm.executor.kubernetes_service import serve_kubernetes

        await serve_kubernetes(clients, node_settings, driver_settings, health)
    else:
        await serve_host(clients, node_settings, driver_settings, health)


async def serve_host(
    clients: Clients,
    node_settings: NodeSettings,
    settings: DriverSettings,
    health: Health,
    wrap: Callable[[RealDriver], RealDriver] = lambda driver: driver,
) -> None:
    """With `wrap`, a test cluster plays some attempts and does not run them."""
    node, environment = local_node(node_settings), inheritable_variables(os.environ)
    user = find_user(settings.job_user) if settings.job_user else None
    if user:
        environment |= {"USER": user.name, "LOGNAME": user.name}
    context = RunContext(environment, gpu_names(node), user=user)
    _hide_credentials()
    layout = await join_cluster(clients, health, create=False)
    home = node_settings.executor_dir or user_state_path("klamm") / "executors"
    home /= f"{layout.cluster_id}-{node.name}"
    cgroups = find_cgroups(settings, home)
    if cgroups and cgroups.missing:
        log.warning("this host does not let processes be limited", resources=cgroups.missing)

    with_docker = runs_containers(settings)
    async with host_drivers(home, context, settings, cgroups, with_docker=with_docker) as real:
        driver = wrap(real)
        node = replace(node, features=driver.features)
        log.info("starting", features=node.features)
        watchdog = Watchdog(driver.renew, steady_s)
        agent = Agent(node_settings.pool, node.name, [node], driver, now_ms, watchdog)
        link = Link(clients, layout.partitions, agent)
        health.why_not_ready = link.why_not_ready
        await driver.catch_up(agent, link.add_output)
        agent.offer([replace(node, protocol=driver.protocol)])
        offering = _offer_new_protocol(agent, node, driver)
        work = asyncio.create_task(run_together(driver.listen(), link.run(), offering))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            leaving = asyncio.create_task(link.leave(_LAST_REPORT_TIMEOUT_S))
            await asyncio.wait([leaving, work], return_when=asyncio.FIRST_COMPLETED)
            raise
        except FencedError:
            # The scheduler has counted them lost, so their replacements may be starting.
            driver.kill_all()
            raise
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)


async def _offer_new_protocol(agent: Agent, node: NodeSpec, driver: RealDriver) -> None:
    """After an upgrade, the node takes jobs with newer fields only once it has a new keeper."""
    if driver.protocol < node.protocol:
        log.warning("some jobs avoid this node until the earlier release's keeper has no attempts")
        while driver.protocol < node.protocol:
            await asyncio.sleep(_PROTOCOL_CHECK_S)
        agent.offer([node])


def _hide_credentials() -> None:
    """Jobs may run as this user, and could otherwise read this process's environment in /proc."""
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
