"""How to reach Redis: directly, or through the Sentinels that name its primary."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from klamm.errors import BadInputError
from klamm.service.settings import ServiceSettings, split_address

_SENTINEL_SCHEMES = ("redis+sentinel", "rediss+sentinel")
_SENTINEL_PORT = 26379
_CONNECT_TIMEOUT_S = 2


@asynccontextmanager
async def connect(settings: ServiceSettings) -> AsyncIterator[Redis]:
    url = settings.redis.get_secret_value()
    options: dict[str, Any] = {
        "socket_timeout": 10,
        "socket_connect_timeout": _CONNECT_TIMEOUT_S,
        # Once, for a connection that went stale. Longer outages are for the caller to report.
        "retry": Retry(NoBackoff(), 1),
    }
    async with AsyncExitStack() as stack:
        try:
            if url.partition("://")[0] in _SENTINEL_SCHEMES:
                redis = _through_sentinels(url, options, stack)
            else:
                redis = Redis.from_url(url, **options)
        except ValueError as error:
            raise BadInputError(f"KLAMM_REDIS: {error}") from None
        stack.push_async_callback(redis.aclose)
        yield redis


async def reconnect(redis: Redis) -> None:
    """Drops the idle connections. A demoted primary keeps them open after its name has moved."""
    await redis.connection_pool.disconnect(inuse_connections=False)


def _through_sentinels(url: str, options: dict[str, Any], stack: AsyncExitStack) -> Redis:
    """Reads `redis+sentinel://[[user]:password@]host[:port],.../name[/db][?option=value]`."""
    scheme, _, rest = url.partition("://")
    authority, _, rest = rest.partition("/")
    login, _, hosts = authority.rpartition("@")
    location = urlsplit(f"/{rest}")
    name, _, database = location.path.strip("/").partition("/")
    if not (hosts and name):
        raise ValueError(f"name the Sentinels and the primary, as in {scheme}://a,b,c/mymaster")

    given: dict[str, Any] = dict(parse_url(f"redis://{login}@primary/{database}?{location.query}"))
    del given["host"]
    if scheme == "rediss+sentinel":
        given["ssl"] = True
    of_sentinels = {key: value for key, value in given.items() if key.startswith("ssl")} | {
        "username": given.pop("sentinel_username", None),
        "password": given.pop("sentinel_password", None),
        # One that does not answer must not hold up the question to the next.
        "socket_timeout": _CONNECT_TIMEOUT_S,
        "retry": options["retry"],
    }
    sentinel = Sentinel([*map(_sentinel_address, hosts.split(","))], sentinel_kwargs=of_sentinels)
    for client in sentinel.sentinels:
        stack.push_async_callback(client.aclose)
    primary: Redis = sentinel.master_for(unquote(name), **options | given)
    return primary


def _sentinel_address(text: str) -> tuple[str, int]:
    has_port = ":" in text.rpartition("]")[2]
    try:
        return split_address(text if has_port else f"{text}:{_SENTINEL_PORT}")
    except ValueError:
        # The text is not shown, since it may be a part of a password with a slash in it.
        raise ValueError("write each Sentinel as host or host:port") from None
