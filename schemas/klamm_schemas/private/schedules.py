"""What the deduper stores of a schedule, in `job-existence`.

~schedule/<name>               ScheduleRecord, also in `catalog`
~schedule/<name>/spec          SubmittedSchedule, also in `catalog`
~schedule/<name>/run/<run id>  RunRecord, until the run has finished
"""

from typing import Literal

from msgspec import Struct

from klamm_schemas.schedule import Overlap
from klamm_schemas.status import FinalState

SCHEDULE_KEY = "~schedule/"


class SubmittedSchedule(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    schedule: str
    """As its user wrote it, in JSON. It is parsed only when a run starts."""
    user: str | None = None
    """Of the jobs that name none."""


class Timing(Struct, frozen=True, kw_only=True):
    cron: str
    time_zone: str
    overlap: Overlap
    catch_up_ms: int


class DueRun(Struct, frozen=True):
    """A run that has not started yet."""

    time: str
    request_id: str | None = None
    """Of the `trigger_schedule` that asked for it."""


class ScheduleRecord(Struct, kw_only=True):
    version: Literal[1] = 1
    name: str
    uid: str
    revision: int = 0
    timing: Timing
    targets: tuple[tuple[str, str | None], ...] = ()
    """The `queue` and `namespace` of its jobs."""
    user: str | None = None
    """Who applied it."""
    is_paused: bool = False
    next_at_ms: int | None = None
    passed_until_ms: int
    """Every time up to here has been started or skipped. It never goes back, so that no time has
    two runs, even if the first is deleted or a clock is set back."""
    triggered_at_ms: int = 0
    triggered: tuple[DueRun, ...] = ()
    """They wait for their turn, since a few bytes of triggers can ask for any amount of work."""
    replacement: DueRun | None = None
    """It waits until the runs that it has cancelled have stopped."""
    unfinished_runs: int = 0
    last_run_id: str | None = None
    """Of the latest that has finished, as is `last_state`."""
    last_state: FinalState | None = None


class RunRecord(Struct, kw_only=True):
    version: Literal[1] = 1
    run_id: str
    unfinished: list[str]
    """The ids of its jobs."""
    state: FinalState = "succeeded"
    """Of those that have finished, taken together."""


def schedule_key(name: str) -> str:
    return SCHEDULE_KEY + name


def spec_key(name: str) -> str:
    return f"{SCHEDULE_KEY}{name}/spec"


def run_key(name: str, run_id: str) -> str:
    return f"{SCHEDULE_KEY}{name}/run/{run_id}"


def is_of_record(key: str) -> bool:
    """Whether it is the key of a `ScheduleRecord`."""
    return key.startswith(SCHEDULE_KEY) and key.count("/") == 1


def is_in_catalog(key: str) -> bool:
    return key.startswith(SCHEDULE_KEY) and key.count("/") < 3
