"""What records from Kafka change in Redis, and the script that applies it in one go."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw, Struct

from klamm.compression import decompress
from klamm.model.job_head import JobHead
from klamm.runtime.core import Record
from klamm.view import job_hash
from klamm.view.counts import counter_of
from klamm.view.history import SPAN_MS, STEP_MS
from klamm.view.keys import Keys
from klamm.view.links import links_of
from klamm.view.server import COUNT_EVICTIONS
from klamm.view.status import position_of
from klamm_schemas.codec import FormatError, decode, encode
from klamm_schemas.private.leases import LogChunk
from klamm_schemas.private.records import EXPLANATION_KEY, SAMPLES_KEY, SHARE_KEY, USE_KEY
from klamm_schemas.private.schedules import SCHEDULE_KEY, is_of_record

_DELETED_KEPT_S = 600
_EXPLANATION_KEPT_S = 30
_MSGPACK_STRING = b"\xdb"

Change = tuple[str | Raw, ...]
"""A Redis command, JOB, LINK, UNLIST, COUNT or CURRENT. All text, since Lua rounds numbers."""

APPLY = f"""{COUNT_EVICTIONS}
local cursor, ids, arrivals, counts, counted, links = unpack(KEYS)
local owner, writes = unpack(redis.call('HMGET', cursor, 'owner', 'writes'))
if owner ~= ARGV[1] or writes ~= ARGV[2] then return -1 end
redis.call('HINCRBY', cursor, 'writes', 1)
for _, change in ipairs(cmsgpack.unpack(ARGV[3])) do
  if change[1] == 'JOB' then
    local job, uid, id, arrival = unpack(change, 2, 5)
    if redis.call('HSET', job, 'id', id, unpack(change, 6)) > 0 then
      redis.call('HSET', ids, id, uid)
      redis.call('ZADD', arrivals, arrival, uid)
    end
  elseif change[1] == 'LINK' then
    redis.call('HSET', change[2], 'links', change[3])
    for _, link in ipairs(cjson.decode(change[3])) do redis.call('ZADD', links, 0, link) end
  elseif change[1] == 'UNLIST' then
    local job, uid = unpack(change, 2)
    local id, linked = unpack(redis.call('HMGET', job, 'id', 'links'))
    if linked then
      for _, link in ipairs(cjson.decode(linked)) do redis.call('ZREM', links, link) end
    end
    -- By now the id may name a newer job.
    if id and redis.call('HGET', ids, id) == uid then redis.call('HDEL', ids, id) end
    redis.call('ZREM', arrivals, uid)
  elseif change[1] == 'COUNT' then
    local uid, counter = unpack(change, 2)
    local before = redis.call('HGET', counted, uid) or ''
    if counter ~= before then
      if before ~= '' and redis.call('HINCRBY', counts, before, -1) == 0 then
        redis.call('HDEL', counts, before)
      end
      if counter == '' then
        redis.call('HDEL', counted, uid)
      else
        redis.call('HSET', counted, uid, counter)
        redis.call('HINCRBY', counts, counter, 1)
      end
    end
  elseif change[1] == 'CURRENT' then
    local time = redis.call('TIME')
    local at_ms = time[1] * 1000 + math.floor(time[2] / 1000) - change[2]
    redis.call('HSET', cursor, 'current_at_ms', string.format('%d', at_ms))
  else
    redis.call(unpack(change))
  end
end
return count_evictions()
"""
"""Returns -1, and changes nothing, unless the cursor has that owner and that count of writes."""


class _JobHead(JobHead):
    """All that is needed here of a `JobRecord`."""

    deleting: bool = False
    rerun_of: str | None = None


class _ResultHead(Struct):
    index: int


class _EventHead(Struct):
    type: str
    uid: str
    index: int = 0
    number: int = 0


def of_progress(keys: Keys, records: Sequence[Record], compresses: bool = False) -> list[Change]:
    changes: list[Change] = []
    jobs: dict[str, dict[str, bytes]] = defaultdict(dict)
    # Of a job's tombstones only one counts, so that its last status stays whole.
    latest = {r.key: r.value for r in records if r.value or b"/index/" in (r.key or b"")}
    for key, value in latest.items():
        uid, _, part = (key or b"").decode().partition("/")
        if uid.startswith("~"):
            continue
        if value is None:
            changes.append(("HDEL", keys.job(uid), part))
        elif part in ("job", "spec"):
            jobs[uid][part] = value
        elif part == "plan":
            plan = jobs[uid][part] = _without_rows(value)
            changes += _link(keys, uid, plan)
        elif part.startswith("result/"):
            index, number = decode(_ResultHead, value).index, int(part.removeprefix("result/"))
            changes.append(
                ("ZADD", keys.results(uid), str(index), f"{number:010d}:{value.decode()}")
            )
        else:
            changes.append(("HSET", keys.job(uid), part, value.decode()))
    for uid, parts in jobs.items():
        job, fields = keys.job(uid), _fields(job_hash.compressed(parts) if compresses else parts)
        if "job" not in parts:
            changes.append(("HSET", job, *fields))
            continue
        head = decode(_JobHead, parts["job"])
        changes.append(_count(head))
        if head.rerun_of:
            changes.append(("HSET", keys.reruns, uid, head.rerun_of))
        if head.deleting:
            changes += [("HSET", job, "id", head.job_id, *fields), ("UNLIST", job, uid)]
        else:
            changes.append(("JOB", job, uid, head.job_id, str(head.arrival), *fields))
    for tombstone in records:
        if tombstone.value is None and (name := (tombstone.key or b"").decode()).endswith("/job"):
            changes += _retire(keys, name.removesuffix("/job"))
    return changes


def of_stored_job(keys: Keys, record: bytes, plan: bytes) -> list[Change]:
    """Counts and links a job that the view already has."""
    head = decode(_JobHead, decompress(record))
    return [_count(head), *_link(keys, head.uid, job_hash.plan_in(plan))]


def of_events(keys: Keys, records: Iterable[Record]) -> list[Change]:
    latest: dict[tuple[str, int], str] = {}
    begun: set[tuple[str, int]] = set()
    retirements: list[Change] = []
    for record in records:
        # Most events change nothing here, and a look at the first bytes is cheaper than parsing.
        if not record.value or not record.value.startswith(_EVENTS_OF_INTEREST):
            continue
        event = decode(_EventHead, record.value)
        if event.type == "deleted":
            # During a rebuild the job's tombstone may have been compacted away.
            retirements += _retire(keys, event.uid)
            continue
        attempt = event.uid, position_of(event.index, event.number)
        latest[attempt] = record.value.decode()
        if event.type == "attempt_started":
            begun.add(attempt)
    changes: list[Change] = []
    for attempt, value in latest.items():
        attempts, position = keys.attempts(attempt[0]), str(attempt[1])
        if attempt not in begun:
            changes.append(("ZREMRANGEBYSCORE", attempts, position, position))
        changes.append(("ZADD", attempts, position, value))
    return changes + retirements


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


def of_catalog(keys: Keys, records: Sequence[Record]) -> list[Change]:
    changes: list[Change] = []
    for record in records:
        if record.value and (key := (record.key or b"").decode()).startswith(EXPLANATION_KEY):
            kept = ("EX", str(_EXPLANATION_KEPT_S))
            changes.append(("SET", keys.explanation(key), record.value.decode(), *kept))
    for key, value in _latest(records).items():
        if key.startswith(EXPLANATION_KEY):
            continue
        name = _hash_of(keys, key)
        changes.append(("HDEL", name, key) if value is None else ("HSET", name, key, value))
    return changes


def of_history(keys: Keys, records: Iterable[Any]) -> list[Change]:
    """Keeps the last value in each step of time of every queue's use and share."""
    latest = {
        (record.key.decode(), str(record.timestamp - record.timestamp % STEP_MS)): record.value
        for record in records
        if record.key.startswith(_KEYS_WITH_HISTORY)
    }
    changes: list[Change] = []
    for (key, at_ms), value in latest.items():
        history = keys.history(key)
        changes += [
            ("ZREMRANGEBYSCORE", history, at_ms, at_ms),
            ("ZADD", history, at_ms, f"{at_ms}:{(value or b'').decode()}"),
            # One more than the span holds, for the value at its start.
            ("ZREMRANGEBYRANK", history, "0", str(-SPAN_MS // STEP_MS - 2)),
            ("PERSIST", history) if value else ("PEXPIRE", history, str(SPAN_MS)),
        ]
    return changes


def of_usage(keys: Keys, records: Iterable[Record]) -> list[Change]:
    changes: list[Change] = []
    for key, value in _latest(records).items():
        day, _, subject = key.partition("/")
        changes.append(("SADD", keys.usage_days, day))
        if value:
            changes.append(("HSET", keys.usage(day), subject, value))
        else:
            changes.append(("HDEL", keys.usage(day), subject))
    return changes


def of_being_current(ago_s: float) -> Change:
    """As an age, so that the projector's clock need not agree with anyone's."""
    return "CURRENT", str(int(ago_s * 1000))


def _fields(values: dict[str, bytes]) -> list[str | Raw]:
    """Lua's MessagePack knows no binary type, but takes any bytes as a string."""
    fields: list[str | Raw] = []
    for name, value in values.items():
        fields += name, Raw(_MSGPACK_STRING + len(value).to_bytes(4) + value)
    return fields


def _without_rows(plan: bytes) -> bytes:
    """Every list and summary reads a plan. The rows may take a megabyte, and the spec has them."""
    if b'"rows":["' not in plan:
        return plan
    fields = decode(dict[str, Raw], plan)
    fields.pop("rows", None)
    return encode(fields)


def _hash_of(keys: Keys, catalog_key: str) -> str:
    if catalog_key.startswith(SCHEDULE_KEY):
        return keys.schedules if is_of_record(catalog_key) else keys.schedule_specs
    return keys.samples if catalog_key.startswith(SAMPLES_KEY) else keys.catalog


def _link(keys: Keys, uid: str, plan: bytes) -> list[Change]:
    entries = [f"{link}/{uid}" for link in links_of(plan.decode())]
    return [("LINK", keys.job(uid), encode(entries).decode())] if entries else []


def _count(job: _JobHead) -> Change:
    return "COUNT", job.uid, counter_of(job.queue, job.state, job.reason)


def _retire(keys: Keys, uid: str) -> list[Change]:
    """A deleted job can be read by its uid for a while, by whoever was waiting for it."""
    owned = (keys.job(uid), keys.attempts(uid), keys.logs(uid), keys.results(uid))
    return [
        ("UNLIST", keys.job(uid), uid),
        ("COUNT", uid, ""),
        ("HDEL", keys.reruns, uid),
        *(("EXPIRE", key, str(_DELETED_KEPT_S)) for key in owned),
    ]


def _latest(records: Iterable[Record]) -> dict[str, str | None]:
    latest = {record.key or b"": record.value for record in records}
    return {key.decode(): value.decode() if value else None for key, value in latest.items()}


_KEYS_WITH_HISTORY = (USE_KEY.encode(), SHARE_KEY.encode())
_EVENTS_OF_INTEREST = (b'{"version":1,"type":"attempt_', b'{"version":1,"type":"deleted"')
