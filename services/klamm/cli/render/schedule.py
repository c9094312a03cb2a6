"""What `klamm schedule list` prints."""

from collections.abc import Sequence

from klamm.cli.render.text import table
from klamm_schemas.status import ScheduleStatus

_HEADER = ("NAME", "CRON", "ZONE", "NEXT", "UNFINISHED", "LAST RUN", "OUTCOME")


def schedules_table(schedules: Sequence[ScheduleStatus]) -> str:
    return table(_HEADER, [*map(_row, schedules)])


def _row(schedule: ScheduleStatus) -> tuple[object, ...]:
    next_at = "paused" if schedule.paused else schedule.next_at
    timing = schedule.name, schedule.cron, schedule.time_zone, next_at
    return *timing, schedule.unfinished_runs, schedule.last_run_id, schedule.last_state
