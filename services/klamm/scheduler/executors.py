"""The executors that a scheduler partition knows: what each holds, and which have gone silent."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from klamm.runtime.core import Batch, Clock
from klamm.runtime.errors import InvariantError
from klamm.scheduler.jobs import Occupant
from klamm_schemas.private.leases import AttemptId, Node, Registration, address_of
from klamm_schemas.private.records import EXECUTOR_KEY, ExecutorRecord, NodeList
from klamm_schemas.quantities import format_milli
from klamm_schemas.status import NodeStatus
from klamm_schemas.taints import format_taint
from klamm_schemas.topics import CATALOG, LEASES

_LOST_KEPT_MS = 24 * 3600 * 1000


@dataclass(slots=True, eq=False)
class Executor:
    record: ExecutorRecord
    occupants: dict[AttemptId, Occupant] = field(default_factory=dict)
    leases_by_job: Counter[str] = field(default_factory=Counter)
    heard_at_ms: int = 0
    seq: int = 0

    @property
    def address(self) -> str:
        return address_of(self.record.pool, self.record.name)

    @property
    def is_lost(self) -> bool:
        return self.record.lost_at_ms is not None

    def write_lease(self, key: str, value: object | None, batch: Batch) -> None:
        address = self.address
        batch.publish(LEASES, f"{address}/{key}", value, route=address)

    @property
    def open_nodes(self) -> list[Node]:
        """Those that take new attempts."""
        record = self.record
        return [] if self.is_lost else [n for n in record.nodes if n.name not in record.cordoned]

    def write_registration(self, timeout_ms: int, batch: Batch) -> None:
        registration = Registration(
            generation=self.record.generation,
            lost=self.is_lost,
            seq=self.seq,
            timeout_ms=timeout_ms,
        )
        batch.publish(LEASES, self.address, registration)

    def store(self, batch: Batch) -> None:
        record = self.record
        nodes = [
            NodeStatus(
                name=node.name,
                pool=record.pool,
                executor=record.name,
                state="lost"
                if self.is_lost
                else "cordoned"
                if node.name in record.cordoned
                else "ready",
                resources={name: format_milli(milli) for name, milli in node.resources_milli},
                labels=node.labels,
                taints=[format_taint(taint) for taint in node.taints],
            )
            for node in record.nodes
        ]
        batch.put(EXECUTOR_KEY + self.address, record)
        batch.publish(CATALOG, EXECUTOR_KEY + self.address, NodeList(nodes=nodes))


class Roster:
    def __init__(self, timeout_ms: int) -> None:
        self.timeout_ms = timeout_ms
        # Both are in order of time, so only the first of each can be due.
        self._live: OrderedDict[str, Executor] = OrderedDict()
        self._lost: OrderedDict[str, Executor] = OrderedDict()

    def get(self, address: str) -> Executor | None:
        return self._live.get(address) or self._lost.get(address)

    def registered(self, address: str) -> Executor:
        executor = self.get(address)
        if executor is None:
            raise InvariantError(f"an attempt is placed on {address}, which is not registered")
        return executor

    def with_node(self, pool: str, name: str) -> list[Executor]:
        return [
            executor
            for executor in (*self._live.values(), *self._lost.values())
            if executor.record.pool == pool and any(n.name == name for n in executor.record.nodes)
        ]

    def file(self, executor: Executor, now_ms: int) -> None:
        """Note that an executor was just heard from, or just lost."""
        address = executor.address
        executor.heard_at_ms = now_ms
        self._live.pop(address, None)
        self._lost.pop(address, None)
        (self._lost if executor.is_lost else self._live)[address] = executor

    def check_at_ms(self, clock: Clock) -> int | None:
        if not self._live:
            return None
        return max(_first(self._live).heard_at_ms, clock.heard_from_ms) + self.timeout_ms

    def silent(self, clock: Clock) -> Iterator[Executor]:
        """The caller files each as lost before it asks for the next."""
        while (due := self.check_at_ms(clock)) is not None and due <= clock.heard_until_ms:
            yield _first(self._live)

    def forget_long_lost(self, now_ms: int, batch: Batch) -> None:
        while self._lost and (_first(self._lost).record.lost_at_ms or 0) + _LOST_KEPT_MS <= now_ms:
            address, _ = self._lost.popitem(last=False)
            batch.delete(EXECUTOR_KEY + address)
            batch.publish(CATALOG, EXECUTOR_KEY + address, None)
            batch.publish(LEASES, address, None)


def _first(executors: OrderedDict[str, Executor]) -> Executor:
    return next(iter(executors.values()))
