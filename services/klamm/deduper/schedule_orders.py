"""What users' commands do to a schedule. Each gets one result event."""

from random import Random
from typing import cast

from klamm.deduper import schedule_runs
from klamm.deduper.schedule_table import ScheduleTable, StoredSchedule
from klamm.model.definitions import Definitions
from klamm.runtime.core import Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import NotFound, Rejected, ScheduleChanged, ScheduleResult
from klamm_schemas.private.messages import ScheduleContents, ScheduleOrder
from klamm_schemas.private.schedules import DueRun, ScheduleRecord, run_key, schedule_key, spec_key
from klamm_schemas.topics import CATALOG, EVENTS

_RESULTS = {"apply": "applied", "delete": "deleted", "pause": "paused", "resume": "resumed"}


def on_order(
    table: ScheduleTable, order: ScheduleOrder, known: Definitions, random: Random, batch: Batch
) -> None:
    schedule = table.by_name.get(order.name)
    if refusal := _refusal(order, schedule, known):
        refusal.time, refusal.request_id = format_instant(batch.now_ms), order.request_id
        batch.publish(EVENTS, order.name, refusal)
    elif order.contents:
        schedule = schedule or _new(table, order.name, order.contents, random, batch.now_ms)
        _apply(table, schedule, order.contents, known, batch)
        _answer(schedule, order, batch)
    elif schedule and order.verb == "trigger":
        _trigger(schedule, order, batch)
    elif schedule and order.verb == "delete":
        _delete(table, schedule, batch)
        _answer(schedule, order, batch)
    elif schedule:
        _set_paused(table, schedule, batch, is_paused=order.verb == "pause")
        _answer(schedule, order, batch)


def _refusal(
    order: ScheduleOrder, schedule: StoredSchedule | None, known: Definitions
) -> Rejected | NotFound | None:
    if schedule is None and order.contents is None:
        return NotFound(message=f"there is no schedule {order.name}")
    if order.uid not in (None, schedule.record.uid if schedule else ""):
        return Rejected(message=f"schedule {order.name} has just been made or deleted; try again")
    for name, namespace, priority in order.contents.targets if order.contents else ():
        queue = known.queues.get(known.resolve(name, namespace))
        if queue and (cause := queue.too_high(priority)):
            return Rejected(message=cause)
    return None


def _new(
    table: ScheduleTable, name: str, contents: ScheduleContents, random: Random, now_ms: int
) -> StoredSchedule:
    uid = f"{random.getrandbits(80):020x}"
    record = ScheduleRecord(
        name=name, uid=uid, timing=contents.timing, queues=(), passed_until_ms=now_ms
    )
    table.by_name[name] = StoredSchedule(record, contents.submitted)
    return table.by_name[name]


def _apply(
    table: ScheduleTable,
    schedule: StoredSchedule,
    contents: ScheduleContents,
    known: Definitions,
    batch: Batch,
) -> None:
    record, old, new = schedule.record, schedule.record.timing, contents.timing
    if (old.cron, old.time_zone) != (new.cron, new.time_zone):
        _forget_the_past(record, batch.now_ms)
    record.timing, schedule.submitted = new, contents.submitted
    queues = {known.resolve(name, namespace) for name, namespace, _ in contents.targets}
    record.queues = tuple(sorted(queues))
    batch.put(spec_key(record.name), contents.submitted)
    batch.publish(CATALOG, spec_key(record.name), contents.submitted)
    is_paused = record.is_paused if contents.is_paused is None else contents.is_paused
    _set_paused(table, schedule, batch, is_paused=is_paused)


def _set_paused(
    table: ScheduleTable, schedule: StoredSchedule, batch: Batch, *, is_paused: bool
) -> None:
    record = schedule.record
    if record.is_paused:
        _forget_the_past(record, batch.now_ms)
    record.is_paused = is_paused
    record.revision += 1
    schedule_runs.plan_next(table, schedule)
    schedule_runs.save(schedule, batch)


def _forget_the_past(record: ScheduleRecord, now_ms: int) -> None:
    """No outage has kept these times from running, so they are not caught up."""
    record.passed_until_ms = max(record.passed_until_ms, now_ms)


def _trigger(schedule: StoredSchedule, order: ScheduleOrder, batch: Batch) -> None:
    """Its time has milliseconds, so its id is like no other run's."""
    record = schedule.record
    record.triggered_at_ms = max(batch.now_ms, record.triggered_at_ms + 1)
    run = DueRun(format_instant(record.triggered_at_ms), order.request_id)
    schedule_runs.start(schedule, run, batch)
    schedule_runs.save(schedule, batch)


def _delete(table: ScheduleTable, schedule: StoredSchedule, batch: Batch) -> None:
    """The jobs that it has started go on."""
    record = schedule.record
    if record.replacement:
        schedule_runs.skip(schedule, record.replacement, "its schedule was deleted", batch)
    table.set_next_time(record, None)
    del table.by_name[record.name]
    record.revision = 0
    for run_id in schedule.runs:
        batch.delete(run_key(record.name, run_id))
    for key in (schedule_key(record.name), spec_key(record.name)):
        batch.delete(key)
        batch.publish(CATALOG, key, None)


def _answer(schedule: StoredSchedule, order: ScheduleOrder, batch: Batch) -> None:
    record = schedule.record
    event = ScheduleChanged(
        type=cast(ScheduleResult, f"schedule_{_RESULTS[order.verb]}"),
        name=record.name,
        revision=record.revision,
        next_at=None if record.next_at_ms is None else format_instant(record.next_at_ms),
    )
    schedule_runs.emit(event, batch, order.request_id)
