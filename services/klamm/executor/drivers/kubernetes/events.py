"""Passes the events of pods on. None is stored, since only a pod's latest is of use."""

from collections.abc import Callable, Iterable

import structlog

from klamm.errors import KlammError
from klamm.executor.drivers.kubernetes.api import Api, Object
from klamm.executor.drivers.kubernetes.reflector import Reflector

log = structlog.get_logger()


class PodEvents:
    def __init__(self, api: Api, namespace: str, on_event: Callable[[str, Object], None]) -> None:
        """`on_event` takes the pod's key, and the event."""
        self._namespace = namespace
        self._on_event = on_event
        options = {"namespace": namespace, "field_selector": "involvedObject.kind=Pod"}
        self._reflector = Reflector(api, "events", self, api.core.list_namespaced_event, **options)

    async def run(self) -> None:
        try:
            await self._reflector.run()
        except KlammError as error:
            # The first release needed no such right.
            log.warning("some pods will not say why they have not started", cause=str(error))

    def known(self) -> Iterable[str]:
        return ()

    def put(self, key: str, item: Object) -> None:
        self._on_event(f"{self._namespace}/{item['involvedObject'].get('name')}", item)

    def drop(self, key: str, last: Object | None) -> None:
        """An event that expires changes nothing."""
