"""What records from Kafka change in Redis, and the script that applies it in one go."""

from collections.abc import Iterable, Sequence

from pydantic_core import from_json

from klamm.runtime.core import Record
from klamm.view.keys import Keys
from klamm.view.status import position_of
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.leases import LogChunk
from klamm_schemas.private.progress import JobRecord

_DELETED_KEPT_S = 600

Change = tuple[str, ...]
"""A Redis command, or UNLIST. All text, since Lua would round a large number."""

APPLY = """
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
for _, change in ipairs(cjson.decode(ARGV[2])) do
  if change[1] == 'UNLIST' then
    local job, ids, arrivals, uid = unpack(change, 2)
    local id = redis.call('HGET', job, 'id')
    -- By now the id may name a newer job.
    if id and redis.call('HGET', ids, id) == uid then redis.call('HDEL', ids, id) end
    redis.call('ZREM', arrivals, uid)
  else
    redis.call(unpack(change))
  end
end
return 1
"""


def of_progress(keys: Keys, records: Sequence[Record]) -> list[Change]:
    changes: list[Change] = []
    # Of a job's tombstones only one counts, so that its last status stays whole.
    kept = (r for r in records if r.value is not None or b"/index/" in (r.key or b""))
    for key, value in _latest(kept).items():
        uid, _, part = key.partition("/")
        job = keys.job(uid)
        if uid.startswith("~"):
            continue
        if value is None:
            changes.append(("HDEL", job, part))
        elif part != "job":
            changes.append(("HSET", job, part, value))
        else:
            record = decode(JobRecord, value)
            changes.append(("HSET", job, "job", value, "id", record.job_id))
            changes += [_unlist(keys, uid)] if record.deleting else _list(keys, record)
    for tombstone in records:
        if tombstone.value is None and (name := (tombstone.key or b"").decode()).endswith("/job"):
            changes += _retire(keys, name.removesuffix("/job"))
    return changes


def of_events(keys: Keys, records: Iterable[Record]) -> list[Change]:
    changes: list[Change] = []
    for record in records:
        # Most events change nothing here, and a look at the first bytes is cheaper than parsing.
        if not record.value or not record.value.startswith(_EVENTS_OF_INTEREST):
            continue
        event = from_json(record.value)
        attempts = keys.attempts(event["uid"])
        if event["type"] == "deleted":
            # During a rebuild the job's tombstone may have been compacted away.
            changes += _retire(keys, event["uid"])
        else:
            position = str(position_of(event["index"], event["number"]))
            changes.append(("ZREMRANGEBYSCORE", attempts, position, position))
            changes.append(("ZADD", attempts, position, record.value.decode()))
    return changes


def of_logs(keys: Keys, records: Iterable[Record], retention_ms: int) -> list[Change]:
    """The text stays in Kafka. Redis only learns where it is."""
    changes: list[Change] = []
    for record in records:
        try:
            chunk = decode(LogChunk, record.value or b"")
        except FormatError:
            # Any executor may write here, and nothing but its own log suffers.
            continue
        uid, index, number = chunk.attempt
        member = f"{chunk.seq:010d}:{record.offset:015d}"
        changes.append(("ZADD", keys.logs(uid), str(position_of(index, number)), member))
        changes.append(("PEXPIRE", keys.logs(uid), str(retention_ms)))
    return changes


def of_catalog(keys: Keys, records: Iterable[Record]) -> list[Change]:
    return [
        ("HDEL", keys.catalog, key) if value is None else ("HSET", keys.catalog, key, value)
        for key, value in _latest(records).items()
    ]


def _list(keys: Keys, record: JobRecord) -> list[Change]:
    return [
        ("HSET", keys.ids, record.job_id, record.uid),
        ("ZADD", keys.arrivals, str(record.arrival), record.uid),
    ]


def _unlist(keys: Keys, uid: str) -> Change:
    return "UNLIST", keys.job(uid), keys.ids, keys.arrivals, uid


def _retire(keys: Keys, uid: str) -> list[Change]:
    """A deleted job can be read by its uid for a while, by whoever was waiting for it."""
    owned = (keys.job(uid), keys.attempts(uid), keys.logs(uid))
    return [_unlist(keys, uid), *(("EXPIRE", key, str(_DELETED_KEPT_S)) for key in owned)]


def _latest(records: Iterable[Record]) -> dict[str, str | None]:
    latest = {record.key or b"": record.value for record in records}
    return {key.decode(): value.decode() if value else None for key, value in latest.items()}


_EVENTS_OF_INTEREST = (b'{"version":1,"type":"attempt_', b'{"version":1,"type":"deleted"')
