"""The executors that a scheduler partition knows: what each holds, and which have gone silent."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from klamm.runtime.errors import InvariantError
from klamm.scheduler.state.jobs import Placement
from klamm_schemas.private.leases import AttemptId, NodeSpec, address_of
from klamm_schemas.private.records import ExecutorRecord

_LOST_KEPT_MS = 24 * 3600 * 1000


@dataclass(slots=True, eq=False)
class Executor:
    record: ExecutorRecord
    placements: dict[AttemptId, Placement] = field(default_factory=dict)
    standbys: dict[AttemptId, Placement] = field(default_factory=dict)
    leases_by_job: dict[str, int] = field(default_factory=dict)
    last_report_at_ms: int = 0
    """When its latest report was read. It is 0 if none has been since the restore."""
    seq: int = 0
    """Of that report."""
    may_have_samples: bool = True
    """In the catalog, which a restore does not read."""
    address: str = field(init=False)

    def __post_init__(self) -> None:
        self.address = address_of(self.record.pool, self.record.name)

    def leased(self, attempt: AttemptId) -> Placement | None:
        return self.placements.get(attempt) or self.standbys.get(attempt)

    def all_leased(self) -> list[Placement]:
        return [*self.placements.values(), *self.standbys.values()]

    @property
    def is_lost(self) -> bool:
        return self.record.lost_at_ms is not None

    @property
    def open_nodes(self) -> list[NodeSpec]:
        """Those that take new attempts."""
        if self.is_lost:
            return []
        return [node for node in self.record.nodes if not self.is_closed(node.name)]

    def is_closed(self, node: str) -> bool:
        quarantine = self.record.quarantines.get(node)
        return node in self.record.cordoned or bool(quarantine and not quarantine.is_on_trial)

    def has_node(self, name: str) -> bool:
        """A node under maintenance counts also while it is away, so that it can be uncordoned."""
        record = self.record
        if name in record.cordoned or name in record.drains_at_ms:
            return True
        return any(node.name == name for node in record.nodes)


class Executors:
    def __init__(self, timeout_ms: int) -> None:
        self.timeout_ms = timeout_ms
        # Both are in order of time, so only the first of each can be due.
        self._live: OrderedDict[str, Executor] = OrderedDict()
        self._lost: OrderedDict[str, Executor] = OrderedDict()
        self._forgotten: dict[str, Executor] = {}

    def get(self, address: str) -> Executor | None:
        return self._live.get(address) or self._lost.get(address) or self._forgotten.get(address)

    def registered(self, address: str) -> Executor:
        executor = self.get(address)
        if executor is None:
            raise InvariantError(f"an attempt is placed on {address}, which is not registered")
        return executor

    def of_pool(self, pool: str) -> list[Executor]:
        executors = (*self._live.values(), *self._lost.values(), *self._forgotten.values())
        return [executor for executor in executors if executor.record.pool == pool]

    def note_news(self, executor: Executor, now_ms: int) -> None:
        """The executor has just reported, or has just been lost or forgotten."""
        address = executor.address
        executor.last_report_at_ms = now_ms
        self.remove(address)
        if executor.record.is_forgotten:
            self._forgotten[address] = executor
        elif executor.is_lost:
            self._lost[address] = executor
        else:
            self._live[address] = executor

    def remove(self, address: str) -> None:
        self._live.pop(address, None)
        self._lost.pop(address, None)
        self._forgotten.pop(address, None)

    def next_timeout_ms(self, read_from_ms: int) -> int | None:
        """Silence counts only from when the scheduler began to read reports without a break."""
        if not self._live:
            return None
        return max(_first(self._live).last_report_at_ms, read_from_ms) + self.timeout_ms

    def silent(self, read_from_ms: int, read_until_ms: int) -> Iterator[Executor]:
        """The caller notes each as lost before it asks for the next."""
        while True:
            timeout_ms = self.next_timeout_ms(read_from_ms)
            if timeout_ms is None or timeout_ms > read_until_ms:
                return
            yield _first(self._live)

    def long_lost(self, now_ms: int) -> Iterator[Executor]:
        """The caller forgets each before it asks for the next."""
        while self._lost:
            lost_at_ms = _first(self._lost).record.lost_at_ms or 0
            if now_ms < lost_at_ms + _LOST_KEPT_MS:
                return
            yield _first(self._lost)


def _first(executors: OrderedDict[str, Executor]) -> Executor:
    return next(iter(executors.values()))
