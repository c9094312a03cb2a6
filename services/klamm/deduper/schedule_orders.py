"""What users' commands do to a schedule. Each gets one result event."""

from random import Random
from typing import cast

from klamm.deduper import schedule_runs
from klamm.deduper.schedule_table import ScheduleTable, StoredSchedule
from klamm.deduper.uids import new_uid
from klamm.model.definitions import Definitions
from klamm.runtime.core import Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import NotFound, Rejected, ScheduleChanged, ScheduleResult
from klamm_schemas.private.messages import ScheduleContents, ScheduleOrder
from klamm_schemas.private.schedules import DueRun, ScheduleRecord, run_key, schedule_key, spec_key
from klamm_schemas.topics import CATALOG, EVENTS

_MOST_TRIGGERS = 100
_RESULTS = {"apply": "applied", "delete": "deleted", "pause": "paused", "resume": "resumed"}


def on_order(table: ScheduleTable, order: ScheduleOrder, random: Random, batch: Batch) -> None:
    if refusal := _refusal(order, table.by_name.get(order.name), table.known):
        refusal.time, refusal.request_id = format_instant(batch.now_ms), order.request_id
        batch.publish(EVENTS, order.name, refusal)
        return
    if order.contents and order.name not in table.by_name:
        _add(table, order.name, order.contents, random, batch.now_ms)
    schedule = table.by_name[order.name]
    if order.verb == "trigger":
        _trigger(table, schedule, order, batch)
        return
    if order.verb == "delete":
        _delete(table, schedule, batch)
    else:
        _change(schedule, order, batch)
        schedule_runs.plan_next(table, schedule)
        schedule_runs.save(schedule, batch)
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
    for name, namespace, timeout_ms in order.contents.timeouts_ms if order.contents else ():
        queue = known.queues.get(known.resolve(name, namespace))
        if queue and (cause := queue.too_long(timeout_ms)):
            return Rejected(message=cause)
    return None


def _add(
    table: ScheduleTable, name: str, contents: ScheduleContents, random: Random, now_ms: int
) -> None:
    uid = new_uid(random)
    record = ScheduleRecord(name=name, uid=uid, timing=contents.timing, passed_until_ms=now_ms)
    table.by_name[name] = StoredSchedule(record, contents.submitted, table.known)


def _change(schedule: StoredSchedule, order: ScheduleOrder, batch: Batch) -> None:
    """For `apply`, `pause` and `resume`."""
    record, contents = schedule.record, order.contents
    old, new = record.timing, contents.timing if contents else record.timing
    if record.is_paused or (old.cron, old.time_zone) != (new.cron, new.time_zone):
        # No outage has kept the times until now from running, so they are not caught up.
        record.passed_until_ms = max(record.passed_until_ms, batch.now_ms)
    record.revision += 1
    if contents is None:
        record.is_paused = order.verb == "pause"
        return
    if contents.is_paused is not None:
        record.is_paused = contents.is_paused
    record.timing, schedule.submitted = new, contents.submitted
    record.targets = tuple(dict.fromkeys((queue, space) for queue, space, _ in contents.targets))
    record.user = contents.submitted.user
    batch.put(spec_key(record.name), contents.submitted)
    batch.publish(CATALOG, spec_key(record.name), contents.submitted)


def _trigger(
    table: ScheduleTable, schedule: StoredSchedule, order: ScheduleOrder, batch: Batch
) -> None:
    """Its time has milliseconds, so its id is like no other run's."""
    record = schedule.record
    record.triggered_at_ms = max(batch.now_ms, record.triggered_at_ms + 1)
    run = DueRun(format_instant(record.triggered_at_ms), order.request_id)
    if len(record.triggered) < _MOST_TRIGGERS:
        record.triggered += (run,)
        table.triggered[record.name] = schedule
    else:
        schedule_runs.skip(schedule, run, f"{_MOST_TRIGGERS} earlier triggers still wait", batch)
    batch.put(schedule_key(record.name), record)


def _delete(table: ScheduleTable, schedule: StoredSchedule, batch: Batch) -> None:
    """The jobs that it has started go on."""
    record = schedule.record
    for run in filter(None, (record.replacement, *record.triggered)):
        schedule_runs.skip(schedule, run, "its schedule was deleted", batch)
    table.triggered.pop(record.name, None)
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
    schedule_runs.emit(schedule, event, batch, order.request_id)
