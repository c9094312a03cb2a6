"""Runs an executor on Kafka, with this machine as its node."""

import asyncio
import ctypes
import os

from platformdirs import user_state_path
from prometheus_client import Gauge

from klamm.executor.agent import Agent, FencedError
from klamm.executor.environment import harmless_part
from klamm.executor.link import Link
from klamm.executor.node import NodeSettings, gpu_names, local_node
from klamm.executor.processes import ProcessDriver, Surroundings
from klamm.executor.watchdog import Watchdog
from klamm.runtime.health import Health
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.runtime.process import run_together
from klamm.runtime.settings import ServiceSettings
from klamm.runtime.wall_clock import now_ms, steady_s

_GOODBYE_S = 5
_PR_SET_DUMPABLE = 4

RUNNING = Gauge("klamm_running_attempts", "Attempts that run on this executor.")


async def serve_executor(settings: ServiceSettings, health: Health) -> None:
    node_settings = NodeSettings.load()
    node = local_node(node_settings)
    around = Surroundings(harmless_part(os.environ), gpu_names(node))
    _hide_credentials()
    clients = Clients(settings, "executor")
    layout = await join_cluster(clients, health, create=False)
    home = node_settings.executor_dir or user_state_path("klamm") / "executors"
    home /= f"{layout.cluster_id}-{node.name}"

    async with ProcessDriver.start(home, around) as driver:
        watchdog = Watchdog(driver.renew, steady_s)
        agent = Agent(node_settings.pool, node.name, [node], driver, now_ms, watchdog)
        link = Link(clients, layout.partitions, agent)
        health.obstacle = link.obstacle
        RUNNING.set_function(lambda: agent.running)
        await driver.catch_up(agent, link.add_output)
        work = asyncio.create_task(run_together(driver.listen(agent, link.add_output), link.run()))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            leaving = asyncio.create_task(link.leave(_GOODBYE_S))
            await asyncio.wait([leaving, work], return_when=asyncio.FIRST_COMPLETED)
            raise
        except FencedError:
            # The scheduler has counted them lost, so their replacements may be starting.
            driver.kill_all()
            raise
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)


def _hide_credentials() -> None:
    """Jobs run as this user, and could otherwise read this process's environment in /proc."""
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
