"""The calls to the API server. Objects stay plain JSON: the library's models are slow to build."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientTimeout
from kubernetes_asyncio import client, config
from msgspec import DecodeError, json
from yaml import YAMLError

from klamm.errors import KlammError

Object = dict[str, Any]
Method = Callable[..., Any]

_CALLS_AT_ONCE = 32
_CALL = ClientTimeout(total=60)
_WATCH_S = 240
_WATCH = ClientTimeout(total=_WATCH_S + 30, sock_connect=10)
_LOG = ClientTimeout(sock_connect=10)

LOG_IS_GONE = b"unable to retrieve container logs for "
"""A kubelet gives this in place of a removed container's log, as if it were the log."""


class OutageError(Exception):
    """The call may or may not have had its effect."""


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, core: client.CoreV1Api) -> None:
        self.core = core
        self._call_slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    @classmethod
    @asynccontextmanager
    async def connect(cls) -> AsyncIterator["Api"]:
        configuration = client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
                config.load_incluster_config(configuration)
            else:
                await config.load_kube_config(
                    client_configuration=configuration, persist_config=False
                )
            # Each pod's log holds a connection.
            configuration.connection_pool_maxsize = 0
            connection = client.ApiClient(configuration)
        except (config.ConfigException, OSError, YAMLError) as error:
            raise KlammError(
                f"cannot tell how to reach Kubernetes; see KUBECONFIG: {error}"
            ) from None
        async with connection:
            yield cls(client.CoreV1Api(connection))

    async def call(self, method: Method, *arguments: Any, **options: Any) -> Object:
        async with self._call_slots, _opened(method, _CALL, *arguments, **options) as response:
            return json.decode(await response.read(), type=Object)

    async def watch(self, method: Method, version: str, **options: Any) -> AsyncIterator[Object]:
        """Yields the events of a watch until the server ends it."""
        options |= {"watch": True, "allow_watch_bookmarks": True, "timeout_seconds": _WATCH_S}
        async with _opened(method, _WATCH, resource_version=version, **options) as response:
            async for line in response.content:
                event = json.decode(line, type=Object)
                if event["type"] == "ERROR":
                    raise _error(event["object"].get("code", 500), event["object"])
                yield event

    async def log(self, name: str, namespace: str, container: str) -> AsyncIterator[bytes]:
        method = self.core.read_namespaced_pod_log
        async with _opened(method, _LOG, name, namespace, container=container, follow=True) as log:
            is_first = True
            async for data in log.content.iter_chunked(64 * 1024):
                if is_first and data.startswith(LOG_IS_GONE):
                    raise RefusedError(HTTPStatus.NOT_FOUND, data.decode(errors="replace"))
                is_first = False
                yield data


@asynccontextmanager
async def _opened(
    method: Method, limit: ClientTimeout, /, *arguments: Any, **options: Any
) -> AsyncIterator[ClientResponse]:
    while True:
        with _outages():
            response = await method(
                *arguments, _preload_content=False, _request_timeout=limit, **options
            )
            async with response:
                if response.ok:
                    yield response
                    return
                # The one failure that is sure to have had no effect, and to pass.
                if response.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise _error(response.status, json.decode(await response.read(), type=Object))
        wait = response.headers.get("Retry-After", "")
        await asyncio.sleep(int(wait) if wait.isdecimal() else 1)


def _error(status: int, body: Object) -> Exception:
    message = str(body.get("message", status))
    is_passing = (
        status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    )
    return OutageError(message) if is_passing else RefusedError(status, message)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (ClientError, OSError, DecodeError) as error:
        raise OutageError(str(error) or type(error).__name__) from None
