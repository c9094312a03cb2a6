"""The scheduler of a snapshot, whose executors have stayed behind with the old cluster."""

from collections.abc import Mapping, Sequence

from klamm.runtime.core import Batch, Clock, PartitionId, Record, dispatch
from klamm.runtime.memory import MemoryRecord
from klamm.scheduler import core
from klamm.scheduler.handlers import executors, reports
from klamm.scheduler.publish import explanation, past_use, usage
from klamm.scheduler.state import State
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import Inventory, Report
from klamm_schemas.private.messages import Message
from klamm_schemas.private.records import EXECUTOR_KEY, ExecutorRecord

CAUSE = "the cluster was restored from a backup"


class DesertedScheduler:
    """Its first step takes the last reports, and then gives every executor up.

    It has the real scheduler's state and handlers, but runs no cycle. For want of nodes, a cycle
    would make each job give its quota to the next, and so start the deadlines of them all.
    """

    def __init__(
        self, partition: PartitionId, restored_at_ms: int, newcomers: Sequence[ExecutorRecord]
    ) -> None:
        self._partition = partition
        self._restored_at_ms = restored_at_ms
        self._newcomers = [record for record in newcomers if partition.owns(record.pool)]
        self._state = State(core.DEFAULT_NODE_TIMEOUT_MS, is_metered=True)
        self._executor_keys: list[str] = []
        self._is_deserted = False

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._state.restore(records)
        self._executor_keys = [key for key in records if key.startswith(EXECUTOR_KEY)]

    def step(self, messages: Sequence[Message], intake: Sequence[Record], clock: Clock) -> Batch:
        state, batch = self._state, Batch(clock.now_ms)
        for record in intake:
            reports.on_record(state, record, self._partition, clock, batch)
        for message in messages:
            dispatch(core.HANDLERS, state, message, batch)
        if not self._is_deserted:
            self._is_deserted = True
            self._give_up_executors(batch)
            for newcomer in self._newcomers:
                reports.on_record(state, _first_report(newcomer), self._partition, clock, batch)
        explanation.answer(state, batch)
        for pool in state.pools.values():
            past_use.publish(pool.past_uses, state.definitions, batch)
        if state.meters:
            usage.publish(state.meters, batch)
        return batch

    def _give_up_executors(self, batch: Batch) -> None:
        # With those that have only just registered.
        keys = {*self._executor_keys, *(key for key in batch.state if key.startswith(EXECUTOR_KEY))}
        for key in sorted(keys):
            executor = self._state.executors.registered(key.removeprefix(EXECUTOR_KEY))
            # Any process with its name may then register, however long ago it started.
            executor.record.generation = 0
            if executor.is_lost:
                executors.store(executor, batch)
            else:
                # Its attempts may have lived until now, which `stop_after_disconnect` counts from.
                reports.lose(self._state, executor, CAUSE, self._restored_at_ms, batch)


def _first_report(executor: ExecutorRecord) -> Record:
    report = Report(
        pool=executor.pool,
        executor=executor.name,
        generation=executor.generation,
        seq=1,
        inventory=Inventory(executor.nodes, present=[]),
    )
    return MemoryRecord(0, None, encode(report))
