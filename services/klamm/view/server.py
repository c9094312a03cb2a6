"""What a Redis says of itself, as far as the view depends on it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from redis.exceptions import (
    AskError,
    ClusterCrossSlotError,
    ClusterError,
    OutOfMemoryError,
    RedisError,
    ResponseError,
)

NO_CLUSTER = (
    "KLAMM_REDIS names a Redis Cluster, which cannot hold the view, since one write changes many "
    "keys at once; use a single Redis, or one with Sentinel"
)

COUNT_EVICTIONS = """
local function count_evictions()
  local stats = redis.pcall('INFO', 'stats')
  return type(stats) == 'string' and tonumber(string.match(stats, 'evicted_keys:(%d+)')) or 0
end
"""
"""For a script: the keys that Redis has evicted since it started, or 0 if it will not say."""


class Evicted(IntEnum):
    """Which of the view's keys Redis may have evicted."""

    NONE = 0
    EXPIRING = 1
    """The offsets of logs, and what is kept of deleted jobs."""
    ANY = 2


@dataclass(frozen=True, slots=True)
class Server:
    is_cluster: bool
    is_replica: bool
    used_bytes: int
    limit_bytes: int
    """0 if it has none."""
    policy: str

    @property
    def fullness(self) -> float:
        return self.used_bytes / self.limit_bytes if self.limit_bytes else 0

    @property
    def evicts(self) -> Evicted:
        """What an eviction has taken. Under `noeviction` it was made by an earlier policy."""
        return Evicted.EXPIRING if self.policy.startswith("volatile") else Evicted.ANY


async def describe_server(redis: Any) -> Server:
    try:
        info = await redis.info()
    except ResponseError:
        # An ACL may forbid the command, and the view works without it.
        info = {}
    return Server(
        is_cluster=bool(info.get("cluster_enabled")),
        is_replica=info.get("role") == "slave",
        used_bytes=info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0),
        limit_bytes=info.get("maxmemory", 0),
        policy=info.get("maxmemory_policy", ""),
    )


def has_evicted(count_before: int, count: int) -> bool:
    """The count starts again after a restart, and each server of a failover has its own."""
    return count not in (0, count_before)


def describe_error(error: RedisError) -> str:
    if isinstance(error, AskError | ClusterCrossSlotError | ClusterError):
        return NO_CLUSTER
    if isinstance(error, OutOfMemoryError):
        return "Redis has reached its maxmemory, but jobs go on running"
    return f"Redis does not answer, but jobs go on running: {error}"
