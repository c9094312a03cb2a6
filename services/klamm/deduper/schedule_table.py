"""The schedules of one partition, in the order of their next times."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from klamm.model.definitions import Definitions
from klamm.model.timers import Timers
from klamm_schemas.codec import decode
from klamm_schemas.private.schedules import (
    SCHEDULE_KEY,
    RunRecord,
    ScheduleRecord,
    SubmittedSchedule,
    spec_key,
)


@dataclass(slots=True)
class StoredSchedule:
    record: ScheduleRecord
    submitted: SubmittedSchedule
    known: Definitions
    runs: dict[str, RunRecord] = field(default_factory=dict)
    """The unfinished ones, by id."""
    run_of_job: dict[str, RunRecord] = field(default_factory=dict)
    """The same, by the id of each of their unfinished jobs."""

    @property
    def queues(self) -> tuple[str, ...]:
        """Those that its jobs would go to now. They decide who may see its events."""
        return tuple(sorted({self.known.resolve(*target) for target in self.record.targets}))

    def add_run(self, run: RunRecord) -> None:
        self.runs[run.run_id] = run
        self.run_of_job.update(dict.fromkeys(run.unfinished, run))


class ScheduleTable:
    def __init__(self, known: Definitions) -> None:
        self.known = known
        self.by_name: dict[str, StoredSchedule] = {}
        self.triggered: dict[str, StoredSchedule] = {}
        """Those with triggers that wait, by name."""
        self._timers = Timers()

    @property
    def wake_at_ms(self) -> int | None:
        return 0 if self.triggered else self._timers.next_ms

    def restore(self, records: Mapping[str, bytes]) -> None:
        # Sorted, so that each schedule comes before its runs.
        for key in sorted(key for key in records if key.startswith(SCHEDULE_KEY)):
            _, name, *part = key.split("/")
            if not part:
                record = decode(ScheduleRecord, records[key])
                submitted = decode(SubmittedSchedule, records[spec_key(name)])
                self.by_name[name] = StoredSchedule(record, submitted, self.known)
                self._timers.set(name, record.next_at_ms)
                if record.triggered:
                    self.triggered[name] = self.by_name[name]
            elif part[0] == "run":
                self.by_name[name].add_run(decode(RunRecord, records[key]))

    def first_due(self, now_ms: int) -> tuple[int, StoredSchedule] | None:
        due = self._timers.first_due(now_ms)
        if due is None:
            return None
        at_ms, name = due
        return at_ms, self.by_name[name]

    def set_next_time(self, record: ScheduleRecord, at_ms: int | None) -> None:
        self._timers.set(record.name, at_ms)
        record.next_at_ms = at_ms
