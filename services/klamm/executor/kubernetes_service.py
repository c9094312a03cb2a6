"""Runs the executor of a Kubernetes cluster. However it ends, its pods run on for the next one."""

import asyncio

from klamm.executor.agent import Agent
from klamm.executor.dispatcher import Dispatcher
from klamm.executor.drivers.common.metadata import owner_of
from klamm.executor.drivers.kubernetes.api import Api
from klamm.executor.drivers.kubernetes.driver import KubernetesDriver
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.executor.link import Link
from klamm.executor.node import NodeSettings
from klamm.executor.settings import DriverSettings
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.tasks import run_together
from klamm.service.wall_clock import now_ms

_OFFER_EVERY_S = 1


async def serve_kubernetes(
    clients: Clients, node: NodeSettings, drivers: DriverSettings, health: Health
) -> None:
    settings, secrets = PodSettings.load(), drivers.secrets()
    async with Api.connect() as api:
        layout = await join_cluster(clients, health, create=False)
        owner = owner_of(f"{layout.cluster_id}/{node.pool}/{node.node_name}")
        driver = KubernetesDriver(api, settings, owner)
        dispatcher = Dispatcher(None, driver, secrets)
        agent = Agent(node.pool, node.node_name, [], dispatcher, now_ms)
        link = Link(clients, layout.partitions, agent)
        health.why_not_ready = lambda: driver.why_not_ready() or link.why_not_ready()

        async def keep_offering() -> None:
            while True:
                await driver.nodes_changed.wait()
                driver.nodes_changed.clear()
                agent.offer(driver.nodes(dispatcher.features))
                await asyncio.sleep(_OFFER_EVERY_S)

        try:
            await dispatcher.catch_up(agent, link.add_output)
            agent.offer(driver.nodes(dispatcher.features))
            await run_together(dispatcher.listen(), link.run(), keep_offering())
        finally:
            await driver.close()
