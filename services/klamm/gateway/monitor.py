"""Watches how far behind the view and each service are, since one that is stuck cannot say so."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.gateway.privacy import PrivateQueues
from klamm.runtime.kafka import lag
from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients
from klamm.runtime.kafka.lag import GROUPS, Lag, LagMeter
from klamm.runtime.kafka.reading import OffsetRange
from klamm.runtime.kafka.retrying import keep_trying
from klamm.service.tasks import run_together
from klamm.view import condition
from klamm.view.connection import reconnect
from klamm.view.replacement import check_not_replaced
from klamm.view.store import Store
from klamm_schemas.private.records import Layout

_EVERY_S = 3


class Monitor:
    def __init__(
        self,
        clients: Clients,
        redis: Redis,
        layout: Layout,
        store: Store,
        private_queues: PrivateQueues,
    ) -> None:
        self._clients = clients
        self._redis = redis
        self._layout = layout
        self._store = store
        self._private_queues = private_queues
        self._meters = {service: LagMeter() for service in GROUPS}
        self._lags: dict[str, Lag] = {}

    async def run(self) -> None:
        await run_together(keep_trying("measure the lag", self._watch_groups), self._watch_view())

    def lags(self) -> dict[str, Lag]:
        """Empty while Kafka does not answer."""
        lags = dict(self._lags)
        if projector := lags.get("projector"):
            # Its offsets do not show what Redis has lost since.
            lags["projector"] = Lag(projector.records, max(projector.seconds, self._store.lag_s))
        return lags

    def late_services(self) -> dict[str, float]:
        """Each with its seconds."""
        late = {
            service: seconds
            for service, (_, seconds) in self._lags.items()
            if seconds >= lag.LATE_AFTER_S and service != "projector"
        }
        if self._is_view_late:
            late["projector"] = self._store.lag_s
        return late

    @property
    def _is_view_late(self) -> bool:
        return self._store.lag_s >= condition.LATE_AFTER_S

    async def _watch_groups(self) -> None:
        options = {"isolation_level": "read_uncommitted", "retry_backoff_ms": 20}
        try:
            async with (
                self._clients.admin() as admin,
                self._clients.consumer(**options) as consumer,
            ):
                while True:
                    async with asyncio.timeout(DEADLINE_S):
                        await self._measure(admin, consumer)
                    await asyncio.sleep(_EVERY_S)
        finally:
            self._lags = {}

    async def _measure(self, admin: Any, consumer: Any) -> None:
        inputs = {
            name: lag.read_by(self._clients, name, self._layout.partitions) for name in GROUPS
        }
        every = [tp for topic_partitions in inputs.values() for tp in topic_partitions]
        starts, ends = await consumer.beginning_offsets(every), await consumer.end_offsets(every)
        now = time.monotonic()
        for service, topic_partitions in inputs.items():
            found = {tp: OffsetRange(starts[tp], ends[tp]) for tp in topic_partitions}
            offsets = await lag.committed(self._clients, admin, service, found)
            self._lags[service] = self._meters[service].measure(now, found, offsets)

    async def _watch_view(self) -> None:
        while True:
            # So that they are known when the view goes down.
            await self._private_queues.refresh()
            if not await self._is_view_current():
                # The projector may be well, and write to another primary or for another cluster.
                with suppress(RedisError, *BROKER_ERRORS):
                    await reconnect(self._redis)
                    await check_not_replaced(self._clients, self._layout.cluster_id)
            await asyncio.sleep(_EVERY_S)

    async def _is_view_current(self) -> bool:
        try:
            await self._store.check_ready()
        except (RedisError, condition.NotReadyError):
            return False
        return not self._is_view_late
