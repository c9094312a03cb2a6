"""Starts a schedule's runs, and follows each to its end.

Passing a time and submitting its jobs are one transaction, so each time has exactly one run, or one
event that says why it has none. Each job is answered by exactly one `RunJobEnded`.
"""

from msgspec.structs import replace

from klamm.deduper.normalize import submission_of
from klamm.deduper.schedule_table import ScheduleTable, StoredSchedule
from klamm.runtime.core import DEDUPER, Batch
from klamm_schemas.commands import SubmitJob
from klamm_schemas.cron import next_time_ms
from klamm_schemas.durations import format_instant
from klamm_schemas.events import RunFinished, RunSkipped, RunStarted, ScheduleEvent
from klamm_schemas.forms import describe
from klamm_schemas.json_text import read_json
from klamm_schemas.private import messages as m
from klamm_schemas.private.schedules import DueRun, RunRecord, run_key, schedule_key
from klamm_schemas.schedule import Schedule
from klamm_schemas.status import DEPENDENCY_FAILED, state_of_run
from klamm_schemas.topics import CATALOG, EVENTS

_BYTES_PER_STEP = 256 * 1024
"""Of schedules that are read, so that a midnight of many holds up no command for long."""
_BYTES_AROUND_A_RUN = 2048
_MOST_NAMED_MISSES = 100


def start_due(table: ScheduleTable, batch: Batch) -> None:
    """Times go before triggers. What is left over is due in the next step."""
    left = _BYTES_PER_STEP
    while left > 0:
        if due := table.first_due(batch.now_ms):
            at_ms, schedule = due
            _on_time(table, schedule, at_ms, batch)
        elif table.triggered:
            schedule = next(iter(table.triggered.values()))
            _on_trigger(table, schedule, batch)
        else:
            return
        save(schedule, batch)
        left -= len(schedule.submitted.schedule) + _BYTES_AROUND_A_RUN


def _on_time(table: ScheduleTable, schedule: StoredSchedule, at_ms: int, batch: Batch) -> None:
    record = schedule.record
    if batch.now_ms - at_ms > record.timing.catch_up_ms:
        _skip_missed(table, schedule, batch)
        return
    _pass(table, schedule, at_ms)
    is_outdated = record.next_at_ms is not None and record.next_at_ms <= batch.now_ms
    if is_outdated and record.timing.overlap != "allow":
        skip(schedule, _run_at(at_ms), "a later run is due too", batch)
    else:
        start(schedule, _run_at(at_ms), batch)


def _on_trigger(table: ScheduleTable, schedule: StoredSchedule, batch: Batch) -> None:
    record = schedule.record
    start(schedule, record.triggered[0], batch)
    record.triggered = record.triggered[1:]
    # To the back, so that the schedules take turns.
    del table.triggered[record.name]
    if record.triggered:
        table.triggered[record.name] = schedule


def start(schedule: StoredSchedule, run: DueRun, batch: Batch) -> None:
    """As far as the schedule's `overlap` allows."""
    record = schedule.record
    if not schedule.runs or record.timing.overlap == "allow":
        _submit(schedule, run, batch)
    elif record.timing.overlap == "skip":
        skip(schedule, run, f"run {min(schedule.runs)} has not finished", batch)
    else:
        if record.replacement:
            skip(schedule, record.replacement, "a later run has replaced it", batch)
        else:
            for job_id in schedule.run_of_job:
                batch.send(DEDUPER, job_id, m.Order("cancel", job_id, None))
        record.replacement = run


def skip(schedule: StoredSchedule, run: DueRun, cause: str, batch: Batch) -> None:
    name = schedule.record.name
    run_id = f"{name}@{run.time}"
    event = RunSkipped(name=name, run_id=run_id, message=f"run {run_id} is skipped, since {cause}")
    emit(schedule, event, batch, run.request_id)


def on_job_ended(table: ScheduleTable, ended: m.RunJobEnded, batch: Batch) -> None:
    schedule = table.by_name.get(ended.schedule)
    run = schedule.run_of_job.pop(ended.job_id, None) if schedule else None
    if schedule is None or run is None:
        # Its schedule has been deleted since.
        return
    record = schedule.record
    run.unfinished.remove(ended.job_id)
    # A job may hear that its parent was cancelled before it is cancelled itself.
    is_replaced = record.replacement and ended.reason == DEPENDENCY_FAILED
    state = "cancelled" if is_replaced else ended.state
    run.state = state_of_run([(run.state, ""), (state, ended.reason)])
    batch.put(run_key(record.name, run.run_id), run if run.unfinished else None)
    if run.unfinished:
        return
    del schedule.runs[run.run_id]
    record.last_run_id, record.last_state = run.run_id, run.state
    emit(schedule, RunFinished(name=record.name, run_id=run.run_id, state=run.state), batch)
    if not schedule.runs and (replacement := record.replacement):
        record.replacement = None
        _submit(schedule, replacement, batch)
    save(schedule, batch)


def plan_next(table: ScheduleTable, schedule: StoredSchedule) -> None:
    record, timing = schedule.record, schedule.record.timing
    next_at_ms = next_time_ms(timing.cron, timing.time_zone, record.passed_until_ms)
    table.set_next_time(record, None if record.is_paused else next_at_ms)


def save(schedule: StoredSchedule, batch: Batch) -> None:
    record = schedule.record
    record.unfinished_runs = len(schedule.runs)
    batch.put(schedule_key(record.name), record)
    batch.publish(CATALOG, schedule_key(record.name), record)


def emit(
    schedule: StoredSchedule, event: ScheduleEvent, batch: Batch, request_id: str | None = None
) -> None:
    event.time, event.request_id = format_instant(batch.now_ms), request_id
    event.queues = schedule.queues
    batch.publish(EVENTS, event.name, event)


def _pass(table: ScheduleTable, schedule: StoredSchedule, until_ms: int) -> None:
    schedule.record.passed_until_ms = until_ms
    plan_next(table, schedule)


def _skip_missed(table: ScheduleTable, schedule: StoredSchedule, batch: Batch) -> None:
    """A long outage can miss millions of times, so the last event stands for all the rest."""
    record = schedule.record
    too_late_ms = batch.now_ms - record.timing.catch_up_ms - 1
    cause, left = "it is later than catch_up allows", _MOST_NAMED_MISSES
    while (at_ms := record.next_at_ms) is not None and at_ms <= too_late_ms:
        left -= 1
        if not left:
            cause += f", as are all further runs until {format_instant(too_late_ms)}"
        skip(schedule, _run_at(at_ms), cause, batch)
        _pass(table, schedule, at_ms if left else too_late_ms)


def _run_at(at_ms: int) -> DueRun:
    return DueRun(format_instant(at_ms).replace(".000Z", "Z"))


def _submit(schedule: StoredSchedule, due: DueRun, batch: Batch) -> None:
    name, submitted = schedule.record.name, schedule.submitted
    try:
        jobs = Schedule.model_validate(read_json(submitted.schedule.encode())).jobs_at(due.time)
    except ValueError as error:
        # A later release may have stored it. That must not stop every other job.
        skip(schedule, due, f"its schedule cannot be read: {describe(error)}", batch)
        return
    run = RunRecord(run_id=f"{name}@{due.time}", unfinished=[])
    for job in jobs:
        submission = submission_of(SubmitJob(type="submit", job=job))
        spec = replace(submission.spec, schedule=name)
        submission = replace(submission, spec=spec, user=job.user or submitted.user)
        batch.send(DEDUPER, submission.job_id, submission)
        run.unfinished.append(submission.job_id)
    schedule.add_run(run)
    batch.put(run_key(name, run.run_id), run)
    started = RunStarted(name=name, run_id=run.run_id, job_ids=tuple(run.unfinished))
    emit(schedule, started, batch, due.request_id)
