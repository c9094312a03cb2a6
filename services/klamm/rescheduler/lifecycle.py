"""A job's life: every change of its phase is in `TRANSITIONS`, and is made by `apply`.

An active job shows as `queued` or `running`, by whether an attempt runs: see `policy.status`. An
ending job has its outcome, and waits for its attempts to stop. `state.indexes` has the life of one
index, and `handlers.attempts` says what the end of an attempt counts as.
"""

from enum import Enum
from typing import Literal

from klamm_schemas.private.progress import JobRecord, Outcome

Event = Literal[
    "suspend", "resume", "retry", "update", "cancel", "delete", "decided", "outranked", "drained"
]


class Phase(Enum):
    ACTIVE = 0
    SUSPENDED = 1
    ENDING = 2
    FINISHED = 3
    DELETED = 4
    """Its records are gone, so any later message finds no job and changes nothing."""


ACTIVE, SUSPENDED, ENDING, FINISHED, DELETED = Phase

# Each cell is the phase that follows. None says that the event is late or repeated: a user's
# command is then rejected, and an event from within Klamm is ignored.
# fmt: off
TRANSITIONS: dict[Event, tuple[Phase | None, ...]] = {
    # The job is: ACTIVE     SUSPENDED  ENDING    FINISHED
    "suspend":   (SUSPENDED, SUSPENDED, None,     None),
    "resume":    (ACTIVE,    ACTIVE,    None,     None),
    "retry":     (ACTIVE,    SUSPENDED, None,     None),
    "update":    (ACTIVE,    SUSPENDED, None,     None),
    "cancel":    (ENDING,    ENDING,    None,     None),
    "delete":    (ENDING,    ENDING,    ENDING,   DELETED),
    # An attempt, a deadline, a dependency or a full queue has given the job its outcome.
    "decided":   (ENDING,    ENDING,    None,     None),
    # An attempt that ended in the same step gives it an outcome that takes precedence.
    "outranked": (None,      None,      ENDING,   None),
    # Its last live attempt has gone.
    "drained":   (None,      None,      FINISHED, None),
}
# fmt: on

_OUTCOMES: dict[Event, Outcome] = {
    "cancel": Outcome("cancelled", "Cancelled", ""),
    "delete": Outcome("cancelled", "Deleted", "it was deleted"),
}


def phase_of(job: JobRecord) -> Phase:
    if job.finished_at_ms is not None:
        return FINISHED
    if job.outcome:
        return ENDING
    return SUSPENDED if job.suspended else ACTIVE


def next_phase(job: JobRecord, event: Event) -> Phase | None:
    return TRANSITIONS[event][phase_of(job).value]


def apply(
    job: JobRecord, event: Event, now_ms: int, outcome: Outcome | None = None
) -> Phase | None:
    """Returns the phase that follows, as the table does. A deleted job's records are the caller's
    to remove. `decided` and `outranked` come with their outcome."""
    before, after = phase_of(job), next_phase(job, event)
    if after is None:
        return None
    if event == "delete" and after is ENDING:
        job.deleting = True
    if after is before and event != "outranked":
        return after

    if after is SUSPENDED:
        job.suspended = True
        _stop_deadline_clock(job, now_ms)
    elif after is ACTIVE:
        job.suspended = False
        _start_deadline_clock(job, now_ms)
    elif after is ENDING:
        job.outcome = outcome or _OUTCOMES[event]
    elif after is FINISHED:
        job.finished_at_ms = now_ms
    return after


def note_first_admission(job: JobRecord, now_ms: int) -> None:
    """`active_deadline` counts from here, while the job is not suspended."""
    job.active_ms = 0
    if not job.suspended:
        _start_deadline_clock(job, now_ms)


def note_wait(job: JobRecord, now_ms: int) -> None:
    """Under `on_preemption: requeue` it stands still from here until the next start."""
    _stop_deadline_clock(job, now_ms)


def note_start(job: JobRecord, now_ms: int) -> None:
    if job.active_since_ms is None and not (job.suspended or job.is_requeued):
        _start_deadline_clock(job, now_ms)


def _start_deadline_clock(job: JobRecord, now_ms: int) -> None:
    if job.active_ms is not None:
        job.active_since_ms = now_ms


def _stop_deadline_clock(job: JobRecord, now_ms: int) -> None:
    if job.active_since_ms is not None:
        job.active_ms = (job.active_ms or 0) + now_ms - job.active_since_ms
        job.active_since_ms = None
