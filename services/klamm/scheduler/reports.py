"""What executors say, and what follows when they stop saying it.

Reports arrive at least once, so each may be a repeat. Only the latest generation of an executor
is listened to, and only until it is lost.
"""

from datetime import timedelta

from klamm.runtime.core import Batch, Clock
from klamm.scheduler.executors import Executor, Roster
from klamm.scheduler.placements import Placements
from klamm_schemas.durations import format_duration
from klamm_schemas.private.leases import AttemptId, End, Inventory, Registration, Report, address_of
from klamm_schemas.private.records import ExecutorRecord
from klamm_schemas.topics import LEASES

_LONG_AGO_MS = 1


class Reports:
    def __init__(self, roster: Roster, placements: Placements) -> None:
        self._roster = roster
        self._placements = placements

    def restore(self, record: ExecutorRecord) -> None:
        executor = Executor(record)
        self._roster.file(executor, 0)
        self._placements.list_nodes(executor)

    def hear(self, report: Report, batch: Batch, clock: Clock) -> None:
        address = address_of(report.pool, report.executor)
        executor = self._roster.get(address)
        is_new = executor is None or report.generation > executor.record.generation
        if is_new and report.inventory is None:
            batch.publish(LEASES, address, Registration(generation=report.generation, lost=True))
            return
        if executor is None or is_new:
            executor = self._register(executor, report, batch)
        elif executor.is_lost or report.generation < executor.record.generation:
            executor.write_registration(self._roster.timeout_ms, batch)
            return

        for start in report.starts:
            self._placements.start(executor, start, batch, clock.now_ms)
        for end in report.ends:
            self._placements.end(executor, end, batch, clock.now_ms)
        if report.inventory is not None and report.seq > executor.seq:
            self._compare(executor, report.inventory, is_new, batch, clock)
        self._roster.file(executor, clock.now_ms)
        executor.seq = max(executor.seq, report.seq)
        if report.leaving:
            # It has reported the end of all that it launched, so nothing can live on.
            executor.heard_at_ms = _LONG_AGO_MS
            self._lose(executor, "its executor shut down", batch, clock)
        elif is_new or report.in_doubt:
            executor.write_registration(self._roster.timeout_ms, batch)

    def notice_silence(self, clock: Clock, batch: Batch) -> None:
        for executor in self._roster.silent(clock):
            timeout = format_duration(timedelta(milliseconds=self._roster.timeout_ms))
            self._lose(executor, f"its node was silent for {timeout}", batch, clock)
        self._roster.forget_long_lost(clock.now_ms, batch)
        batch.check_at_ms = self._roster.check_at_ms(clock)

    def _register(self, executor: Executor | None, report: Report, batch: Batch) -> Executor:
        executor = executor or Executor(
            ExecutorRecord(pool=report.pool, name=report.executor, generation=0, nodes=[])
        )
        with self._placements.relisting(executor):
            executor.record.generation, executor.record.lost_at_ms = report.generation, None
        executor.seq = 0
        executor.store(batch)
        # A new process reads nothing older than its registration.
        for uid in executor.leases_by_job:
            self._placements.describe_job(executor, uid, batch)
        return executor

    def _compare(
        self, executor: Executor, inventory: Inventory, is_new: bool, batch: Batch, clock: Clock
    ) -> None:
        if inventory.nodes != executor.record.nodes:
            with self._placements.relisting(executor):
                executor.record.nodes = inventory.nodes
            executor.store(batch)
        present = {item.attempt: item for item in inventory.present}
        for attempt, occupant in list(executor.occupants.items()):
            placement = occupant.placement
            # Within a generation, a lease that has not started may just not have been read yet.
            if attempt not in present and (is_new or placement.started_at_ms is not None):
                cause = "its executor restarted" if is_new else "its executor no longer has it"
                self._give_up(executor, attempt, cause, batch, clock)
            elif placement.stop_as is not None:
                # The first tombstone may have been missed.
                executor.write_lease(str(attempt), None, batch)
        for attempt, item in present.items():
            if attempt not in executor.occupants:
                self._placements.add_stray(executor, item, batch)

    def _lose(self, executor: Executor, cause: str, batch: Batch, clock: Clock) -> None:
        with self._placements.relisting(executor):
            executor.record.lost_at_ms = clock.now_ms
        executor.write_registration(self._roster.timeout_ms, batch)
        for attempt in list(executor.occupants):
            self._give_up(executor, attempt, cause, batch, clock)
        self._roster.file(executor, clock.now_ms)
        executor.store(batch)

    def _give_up(
        self, executor: Executor, attempt: AttemptId, cause: str, batch: Batch, clock: Clock
    ) -> None:
        # What was heard before a restore is forgotten, so it may have been as late as that.
        heard_at_ms = executor.heard_at_ms or clock.heard_from_ms
        end = End(attempt, "lost", None, cause, clock.now_ms)
        self._placements.end(executor, end, batch, clock.now_ms, heard_at_ms)
