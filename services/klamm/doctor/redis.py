"""Whether Redis can hold the view, and holds all of it."""

from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.doctor.findings import Finding
from klamm.service.settings import ServiceSettings
from klamm.view.condition import LATE_AFTER_S, EvictedError, NotReadyError
from klamm.view.connection import connect
from klamm.view.server import NO_CLUSTER, Server, describe_server
from klamm.view.store import Store
from klamm_schemas.private.records import Layout

_FULL = 0.98
"""Writes are refused on and off below the limit too, as the clients' buffers come and go."""
_NEARLY_FULL = 0.9
_MAKE_ROOM = (
    "Raise maxmemory, and set maxmemory-policy to noeviction. The view then repairs itself."
)
_LOOK_AT_PROJECTOR = "Wait for the projector, and check that it uses this Redis."


async def check_redis(settings: ServiceSettings, layout: Layout | None) -> Finding:
    async with connect(settings) as redis:
        try:
            await redis.ping()
            server = await describe_server(redis)
            fault = _fault_of(server) or (layout and await _fault_of_view(redis, layout))
        except RedisError as error:
            advice = "Check that it runs, and KLAMM_REDIS. Jobs go on running meanwhile."
            return Finding("redis", "fault", str(error), advice)
    if fault:
        return Finding("redis", "fault", *fault)
    if server.fullness >= _NEARLY_FULL:
        return Finding("redis", "warning", f"is nearly full: it uses {_use(server)}", _MAKE_ROOM)
    if server.limit_bytes and server.policy != "noeviction":
        what = "logs" if server.policy.startswith("volatile") else "jobs"
        message = f"under {server.policy} it may evict {what} from the view"
        return Finding("redis", "warning", message, "Set maxmemory-policy to noeviction.")
    uses = f", and uses {_use(server)}" if server.used_bytes else ""
    return Finding("redis", "ok", f"answers{uses}")


def _fault_of(server: Server) -> tuple[str, str] | None:
    if server.is_cluster:
        return NO_CLUSTER, "Change KLAMM_REDIS."
    if server.is_replica:
        advice = "Have KLAMM_REDIS name the primary, or its Sentinels."
        return "is a replica, which the projector cannot write to", advice
    if server.fullness >= _FULL:
        return f"is full: it uses {_use(server)} under {server.policy}", _MAKE_ROOM
    return None


async def _fault_of_view(redis: Redis, layout: Layout) -> tuple[str, str] | None:
    store = Store(redis, layout)
    try:
        evicted = await store.check_ready()
    except EvictedError:
        return "has evicted keys, so jobs may be missing from the view", _MAKE_ROOM
    except NotReadyError:
        return "the view is not complete", _LOOK_AT_PROJECTOR
    if evicted:
        return "has evicted keys, so logs may be missing from the view", _MAKE_ROOM
    if store.lag_s >= LATE_AFTER_S:
        return f"the view is {store.lag_s:.0f} s behind", _LOOK_AT_PROJECTOR
    return None


def _use(server: Server) -> str:
    used = f"{server.used_bytes / 2**20:.1f} MiB"
    return f"{used} of {server.limit_bytes / 2**20:.1f} MiB" if server.limit_bytes else used
