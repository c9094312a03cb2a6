"""The calls to the API server. Objects stay plain JSON: the library's models are slow to build."""

import asyncio
import math
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from http import HTTPStatus
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientTimeout
from kubernetes_asyncio import client, config
from msgspec import DecodeError, json
from yaml import YAMLError

from klamm.errors import KlammError
from klamm.service.wall_clock import steady_s

Object = dict[str, Any]
Method = Callable[..., Any]

_CALLS_AT_ONCE = 32
_CALL = ClientTimeout(total=60)
_WATCH_S = 240
_WATCH = ClientTimeout(total=_WATCH_S + 30, sock_connect=10)
_LOG = ClientTimeout(sock_connect=10)
_LOG_IN_EVERY_S = 1
"""At most, since all the calls that are under way learn at once that a token has expired."""
_CONFIGURATION_ERRORS = (config.ConfigException, OSError, YAMLError)


class OutageError(Exception):
    """The call may or may not have had its effect."""


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, core: client.CoreV1Api, configuration: client.Configuration) -> None:
        self.core = core
        self._configuration = configuration
        self._call_slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._logging_in = asyncio.Lock()
        self._logged_in_at = -math.inf

    @classmethod
    @asynccontextmanager
    async def connect(cls) -> AsyncIterator["Api"]:
        try:
            configuration = await _load_configuration()
            # Each pod's log holds a connection.
            configuration.connection_pool_maxsize = 0
            connection = client.ApiClient(configuration)
        except _CONFIGURATION_ERRORS as error:
            raise KlammError(
                f"cannot tell how to reach Kubernetes; see KUBECONFIG: {error}"
            ) from None
        async with connection:
            yield cls(client.CoreV1Api(connection), configuration)

    async def call(self, method: Method, *arguments: Any, **options: Any) -> Object:
        async with self._call_slots, self._opened(method, _CALL, *arguments, **options) as response:
            return json.decode(await response.read(), type=Object)

    async def call_until_answered(self, method: Method, *arguments: Any, **options: Any) -> Object:
        """The call must be safe to repeat."""
        while True:
            with suppress(OutageError):
                return await self.call(method, *arguments, **options)
            await asyncio.sleep(1)

    async def watch(self, method: Method, version: str, **options: Any) -> AsyncIterator[Object]:
        """Yields the events of a watch until the server ends it."""
        options |= {"watch": True, "allow_watch_bookmarks": True, "timeout_seconds": _WATCH_S}
        async with self._opened(method, _WATCH, resource_version=version, **options) as response:
            async for line in response.content:
                event = json.decode(line, type=Object)
                if event["type"] == "ERROR":
                    raise _error(event["object"].get("code", 500), event["object"])
                yield event

    async def log(self, name: str, namespace: str, **options: Any) -> AsyncGenerator[bytes, None]:
        """Each line begins with its time."""
        method = self.core.read_namespaced_pod_log
        async with self._opened(method, _LOG, name, namespace, timestamps=True, **options) as log:
            async for data in log.content.iter_chunked(64 * 1024):
                yield data

    @asynccontextmanager
    async def _opened(
        self, method: Method, limit: ClientTimeout, /, *arguments: Any, **options: Any
    ) -> AsyncIterator[ClientResponse]:
        while True:
            token = dict(self._configuration.api_key)
            with _outages():
                response = await method(
                    *arguments, _preload_content=False, _request_timeout=limit, **options
                )
                async with response:
                    if response.ok:
                        yield response
                        return
                    status, body = response.status, json.decode(await response.read(), type=Object)
            # These two failures are sure to have had no effect, and may pass.
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                wait = response.headers.get("Retry-After", "")
                await asyncio.sleep(int(wait) if wait.isdecimal() else 1)
            elif status != HTTPStatus.UNAUTHORIZED or await self._renewed_token() == token:
                raise _error(status, body)

    async def _renewed_token(self) -> dict[str, str]:
        """The library runs a kubeconfig's `exec` plugin only when it loads the file."""
        async with self._logging_in:
            if steady_s() > self._logged_in_at + _LOG_IN_EVERY_S:
                with suppress(*_CONFIGURATION_ERRORS):
                    self._configuration.api_key = (await _load_configuration()).api_key
                self._logged_in_at = steady_s()
        return dict(self._configuration.api_key)


async def _load_configuration() -> client.Configuration:
    configuration = client.Configuration()
    if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
        config.load_incluster_config(configuration)
    else:
        await config.load_kube_config(client_configuration=configuration, persist_config=False)
    return configuration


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
