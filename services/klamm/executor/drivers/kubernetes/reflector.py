"""Keeps a local store in step with a Kubernetes collection, as client-go's Reflector does.

It lists, then watches, and lists again when the watch expires. The library's own `Watch` neither
lists nor notices what was deleted in between.
"""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, Protocol

import structlog

from klamm.errors import KlammError
from klamm.executor.drivers.kubernetes.api import Api, Method, Object, OutageError, RefusedError

_PAGE = 500
_RETRY_S = 1

log = structlog.get_logger()


class Store(Protocol):
    def known(self) -> Iterable[str]:
        """Returns the keys of the stored objects that are known to have existed."""

    def put(self, key: str, item: Object) -> None: ...

    def drop(self, key: str, last: Object | None) -> None: ...


def key_of(item: Object) -> str:
    return f"{item['metadata'].get('namespace', '')}/{item['metadata']['name']}"


class Reflector:
    def __init__(self, api: Api, what: str, store: Store, method: Method, **options: Any) -> None:
        self.has_synced = asyncio.Event()
        self.fault: str | None = None
        self._api = api
        self._what = what
        self._store = store
        self._method = method
        self._options = options
        self._version: str | None = None

    async def run(self) -> None:
        while True:
            try:
                self._version = self._version or await self._list()
                self.fault = None
                self.has_synced.set()
                await self._watch(self._version)
            except (OutageError, RefusedError) as error:
                fault = f"cannot read Kubernetes' {self._what}: {error}"
                is_refusal = isinstance(error, RefusedError)
                has_expired = getattr(error, "status", None) == HTTPStatus.GONE
                if is_refusal and not has_expired and not self.has_synced.is_set():
                    raise KlammError(fault) from None
                # Also after an outage, which may have been a restore from a backup.
                self._version = None
                if has_expired:
                    log.info("a watch expired; listing again", of=self._what)
                elif self.fault is None:
                    self.fault = fault
                    log.warning(fault)
            await asyncio.sleep(_RETRY_S)

    async def _list(self) -> str:
        # Taken first: what is created meanwhile may be missing from the list, and is not gone.
        missing, cursor = set(self._store.known()), None
        while True:
            page = await self._api.call(
                self._method, limit=_PAGE, _continue=cursor, **self._options
            )
            for item in page["items"] or ():
                missing.discard(key_of(item))
                self._store.put(key_of(item), item)
            if not (cursor := page["metadata"].get("continue")):
                break
        for key in missing:
            self._store.drop(key, None)
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, version: str) -> None:
        async for event in self._api.watch(self._method, version, **self._options):
            item = event["object"]
            if event["type"] == "DELETED":
                self._store.drop(key_of(item), item)
            elif event["type"] != "BOOKMARK":
                self._store.put(key_of(item), item)
            self._version = item["metadata"]["resourceVersion"]
