"""Whether Redis can hold the view, and holds all of it."""

from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.doctor.findings import Finding
from klamm.runtime.kafka.lag import LATE_AFTER_S
from klamm.service.settings import ServiceSettings
from klamm.view.condition import EvictedError, NotReadyError
from klamm.view.connection import connect
from klamm.view.server import NO_CLUSTER, Evicted, Server, describe_server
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
            trouble = _fault_of(server) or (layout and await _trouble_of_view(redis, layout))
        except RedisError as error:
            advice = "Check that it runs, and KLAMM_REDIS. Jobs go on running meanwhile."
            return _fault(str(error), advice)
    uses = f", and uses {_use(server)}" if server.used_bytes else ""
    return trouble or _warning_of(server) or Finding("redis", "ok", f"answers{uses}")


def _fault_of(server: Server) -> Finding | None:
    if server.is_cluster:
        return _fault(NO_CLUSTER, "Change KLAMM_REDIS.")
    if server.is_replica:
        advice = "Have KLAMM_REDIS name the primary, or its Sentinels."
        return _fault("is a replica, which the projector cannot write to", advice)
    if server.fullness >= _FULL:
        return _fault(f"is full: it uses {_use(server)} under {server.policy}", _MAKE_ROOM)
    return None


def _warning_of(server: Server) -> Finding | None:
    if server.fullness >= _NEARLY_FULL:
        return Finding("redis", "warning", f"is nearly full: it uses {_use(server)}", _MAKE_ROOM)
    if server.limit_bytes and server.policy != "noeviction":
        what = "logs" if server.evicts is Evicted.EXPIRING else "jobs"
        message = f"under {server.policy} it may evict {what} from the view"
        return Finding("redis", "warning", message, "Set maxmemory-policy to noeviction.")
    return None


async def _trouble_of_view(redis: Redis, layout: Layout) -> Finding | None:
    store = Store(redis, layout)
    try:
        evicted = await store.check_ready()
    except EvictedError:
        return _fault("has evicted keys, so jobs may be missing from the view", _MAKE_ROOM)
    except NotReadyError:
        return _fault("the view is not complete", _LOOK_AT_PROJECTOR)
    if evicted:
        return _fault("has evicted keys, so logs may be missing from the view", _MAKE_ROOM)
    if store.lag_s >= LATE_AFTER_S:
        message = f"the view is {store.lag_s:.0f} s behind"
        return Finding("redis", "warning", message, _LOOK_AT_PROJECTOR)
    return None


def _fault(message: str, advice: str) -> Finding:
    return Finding("redis", "fault", message, advice)


def _use(server: Server) -> str:
    used = f"{server.used_bytes / 2**20:.1f} MiB"
    return f"{used} of {server.limit_bytes / 2**20:.1f} MiB" if server.limit_bytes else used
