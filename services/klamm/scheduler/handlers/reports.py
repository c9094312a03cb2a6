"""What executors report, and what follows when they fall silent.

Reports arrive at least once, so each may be a repeat. Only the latest generation of an executor
is listened to, and only until it is lost.
"""

from datetime import timedelta

from klamm.runtime.core import Batch, Clock, PartitionId, Record
from klamm.scheduler.handlers import attempts, executors, intake, leases
from klamm.scheduler.policy import measurements
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm_schemas.codec import FormatError
from klamm_schemas.durations import format_duration
from klamm_schemas.private.leases import Inventory, Registration, Report, address_of
from klamm_schemas.private.records import ExecutorRecord
from klamm_schemas.topics import LEASES, REPORTS

_LONG_AGO_MS = 1


def on_record(
    state: State, record: Record, partition: PartitionId, clock: Clock, batch: Batch
) -> None:
    try:
        report = intake.read_report(state, record, partition)
    except FormatError as error:
        batch.dead_letter(REPORTS, partition, record, str(error))
    else:
        _on_report(state, report, clock, batch)


def notice_silence(state: State, clock: Clock, batch: Batch) -> None:
    for executor in state.executors.silent(clock.read_from_ms, clock.read_until_ms):
        timeout = format_duration(timedelta(milliseconds=state.executors.timeout_ms))
        cause = f"its node was silent for {timeout}"
        lose(state, executor, cause, _last_seen_ms(executor, clock), batch)
    for executor in state.executors.long_lost(clock.now_ms):
        executors.forget(state, executor, batch)
    batch.check_at_ms = state.executors.next_timeout_ms(clock.read_from_ms)


def _on_report(state: State, report: Report, clock: Clock, batch: Batch) -> None:
    address, timeout_ms = address_of(report.pool, report.executor), state.executors.timeout_ms
    executor = state.executors.get(address)
    is_new = executor is None or report.generation > executor.record.generation
    if is_new and report.inventory is None:
        batch.publish(LEASES, address, Registration(generation=report.generation, lost=True))
        return
    if executor is None or is_new:
        executor = _register(state, executor, report, batch)
    elif executor.is_lost or report.generation < executor.record.generation:
        executors.write_registration(executor, timeout_ms, batch)
        return

    for start in report.starts:
        attempts.on_start(state, executor, start, report.seq, batch)
    for end in report.ends:
        attempts.on_end(state, executor, end, batch)
    for delay in report.delays:
        attempts.on_delay(executor, delay, batch)
    if report.inventory is not None and report.seq > executor.seq:
        _compare(state, executor, report.inventory, report.seq, clock, batch, is_new=is_new)
    if report.samples is not None and report.seq > executor.seq:
        executors.publish_samples(executor, measurements.believable_samples(report.samples), batch)
    elif executor.may_have_samples and not executor.placements:
        # One that has restarted does not know that it had any.
        executors.publish_samples(executor, [], batch)
    state.executors.note_news(executor, clock.now_ms)
    executor.seq = max(executor.seq, report.seq)
    if report.leaving:
        # It has reported the end of all that it launched, so nothing can live on.
        lose(state, executor, "its executor shut down", _LONG_AGO_MS, batch)
    elif is_new or report.in_doubt:
        executors.write_registration(executor, timeout_ms, batch)


def _register(state: State, executor: Executor | None, report: Report, batch: Batch) -> Executor:
    if executor is None:
        record = ExecutorRecord(pool=report.pool, name=report.executor, generation=0, nodes=[])
        executor = Executor(record)
        executor.may_have_samples = False
    with state.changing_nodes(executor):
        executor.record.generation = report.generation
        executor.record.lost_at_ms = None
        executor.record.is_forgotten = False
    executor.seq = 0
    executors.store(executor, batch)
    # A new process reads nothing older than its registration.
    for uid in executor.leases_by_job:
        leases.describe_job(executor, state.jobs[uid], batch)
    return executor


def _compare(
    state: State,
    executor: Executor,
    inventory: Inventory,
    seq: int,
    clock: Clock,
    batch: Batch,
    *,
    is_new: bool,
) -> None:
    """Hold what the executor says that it has against what it should have."""
    if inventory.nodes != executor.record.nodes:
        with state.changing_nodes(executor):
            executor.record.nodes = inventory.nodes
        executors.store(executor, batch)
    present = {item.attempt: item for item in inventory.present}
    for placement in executor.all_leased():
        attempt, record = placement.attempt, placement.record
        # After a restore, a report that is repeated passes for a new one.
        is_news = record.started_in <= (executor.record.generation, seq)
        # Within a generation, a lease that has not started may just not have been read yet.
        should_be_there = is_new or (record.started_at_ms is not None and is_news)
        if record.is_standby and attempt in present:
            # It has started, and the end that named it went with the executor's last process.
            leases.give_room(state, executor, placement, batch)
        if should_be_there and attempt not in present:
            cause = "its executor restarted" if is_new else "its executor no longer has it"
            seen_ms = _last_seen_ms(executor, clock)
            attempts.give_up(state, executor, placement, cause, seen_ms, batch)
        elif record.stop_as is not None:
            # The first tombstone may have been missed.
            leases.write(executor, str(attempt), None, batch)
    for attempt, item in present.items():
        if attempt not in executor.placements:
            leases.stop_stray(state, executor, item, batch)


def lose(state: State, executor: Executor, cause: str, seen_ms: int, batch: Batch) -> None:
    with state.changing_nodes(executor):
        executor.record.lost_at_ms = batch.now_ms
    executors.write_registration(executor, state.executors.timeout_ms, batch)
    for placement in executor.all_leased():
        attempts.give_up(state, executor, placement, cause, seen_ms, batch)
    executors.publish_samples(executor, [], batch)
    state.executors.note_news(executor, batch.now_ms)
    executors.store(executor, batch)


def _last_seen_ms(executor: Executor, clock: Clock) -> int:
    # When reports were read before a restore is forgotten, so it may have been as late as that.
    return executor.last_report_at_ms or clock.read_from_ms
