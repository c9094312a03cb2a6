"""Stores promises, earmarks and loans, and makes them again after a restore.

A hold has one record for each of its nodes, so that no record grows with a gang. The first release
leaves these records as they are while it places and ends attempts. So each is checked against the
other records, and one that no longer fits them is deleted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import cast

from msgspec.structs import replace

from klamm.model.backfill import Forecast
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job, NodeKey, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.records import HOLD_KEY, Demand, HoldRecord, StoredHoldKind


class StoredHolds:
    def __init__(self, pools: Mapping[str, Pool], jobs: Mapping[str, Job]) -> None:
        self._pools = pools
        self._jobs = jobs
        self._outdated_keys: list[str] = []

    def take_changes(self) -> Iterator[tuple[str, HoldRecord | None]]:
        """Call this at the end of a step. A hold that came and went within it costs no record.

        A key that comes without a record is to be deleted.
        """
        while self._outdated_keys:
            yield self._outdated_keys.pop(), None
        for pool in self._pools.values():
            holds = pool.holds
            for hold, is_there in holds.to_store.items():
                if is_there:
                    hold.number = holds.next_number
                    holds.next_number += 1
                    for node_key, record in _records(hold):
                        yield _key(pool.name, hold.number, node_key), record
                elif hold.number is not None:
                    for node in hold.members:
                        yield _key(pool.name, hold.number, node.key), None
            holds.to_store.clear()

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Call this once the nodes, the jobs and the placements are restored."""
        parts: dict[tuple[str, int], dict[NodeKey, HoldRecord]] = defaultdict(dict)
        for key, value in records.items():
            if key.startswith(HOLD_KEY):
                pool_name, digits, executor, node = key.removeprefix(HOLD_KEY).split("/", 3)
                parts[pool_name, int(digits)][NodeKey(executor, node)] = decode(HoldRecord, value)
        for (pool_name, number), by_node in sorted(parts.items()):
            pool = self._pools.get(pool_name)
            hold = self._hold(pool, by_node) if pool else None
            if pool is None or hold is None:
                self._outdated_keys += (_key(pool_name, number, node) for node in by_node)
                continue
            hold.number = number
            pool.holds.next_number = number + 1
            pool.add_hold(hold)
            # The room may have come free before a promise could be kept.
            pool.freed |= dict.fromkeys(by_node)

    def _hold(self, pool: Pool, by_node: dict[NodeKey, HoldRecord]) -> Hold | None:
        record = next(iter(by_node.values()))
        members: Counter[Node] = Counter()
        victims: dict[Placement, None] = {}
        for key, part in by_node.items():
            node = pool.nodes.by_key.get(key)
            if node is None or not node.could_hold(record.work.needs):
                return None
            members[node] = part.attempts
            victims |= dict.fromkeys(_victims(part, node))

        job = self._jobs.get(record.uid)
        if record.kind == "promise":
            if job is None or job.needs != record.work.needs or job.work.pool != pool.name:
                return None
            still_waits = job.pending - pool.holds.promised(job) >= job.members
            return Hold("promise", job, members) if still_waits else None
        if record.kind == "earmark":
            hold = Hold("earmark", _job_of(record), members, victims=list(victims))
        else:
            forecast = Forecast(record.start_ms, record.merit, {}, is_for_loan=True)
            hold = Hold("loan", job or _job_of(record), members, forecast=forecast)
        hold.expires_at_ms = record.expires_at_ms
        return hold


def _key(pool: str, number: int, node: NodeKey) -> str:
    return f"{HOLD_KEY}{pool}/{number}/{node.executor}/{node.name}"


def _records(hold: Hold) -> Iterator[tuple[NodeKey, HoldRecord]]:
    job = hold.job
    victims: dict[NodeKey, list[AttemptId]] = defaultdict(list)
    for victim in hold.victims:
        victims[victim.node].append(victim.attempt)
    for node, attempts in hold.members.items():
        record = HoldRecord(
            kind=cast(StoredHoldKind, hold.kind),
            attempts=attempts,
            uid=job.uid,
            work=replace(job.work, job_id=job.job_id, arrival=job.arrival, rows=()),
            queue=job.demand.queue,
            priority=job.priority,
            waiting_since_ms=job.waiting_since_ms,
            expires_at_ms=hold.expires_at_ms,
            victims=victims[node.key],
            start_ms=hold.start_ms,
            merit=hold.forecast.merit if hold.forecast else 0,
        )
        yield node.key, record


def _victims(record: HoldRecord, node: Node) -> list[Placement]:
    """Those that are not gone yet. A gang goes as a whole, also from nodes that are not held."""
    victims: list[Placement] = []
    for attempt in record.victims:
        placement = node.placements.get(attempt)
        if placement and placement.job:
            is_gang = placement.job.needs.gang
            victims += placement.job.placements.values() if is_gang else [placement]
    return victims


def _job_of(record: HoldRecord) -> Job:
    demand = Demand(queue=record.queue, priority=record.priority)
    return Job(record.uid, record.work, demand, leased_at_ms=record.waiting_since_ms)
