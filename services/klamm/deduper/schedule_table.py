"""The schedules of one partition, in the order of their next times."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sortedcontainers import SortedList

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
    runs: dict[str, RunRecord] = field(default_factory=dict)
    """The unfinished ones, by id."""
    run_of_job: dict[str, RunRecord] = field(default_factory=dict)
    """The same, by the id of each of their unfinished jobs."""

    def add_run(self, run: RunRecord) -> None:
        self.runs[run.run_id] = run
        self.run_of_job.update(dict.fromkeys(run.unfinished, run))


class ScheduleTable:
    def __init__(self) -> None:
        self.by_name: dict[str, StoredSchedule] = {}
        self.triggered: dict[str, StoredSchedule] = {}
        """Those with triggers that wait, by name."""
        self._timers: SortedList[tuple[int, str]] = SortedList()

    @property
    def wake_at_ms(self) -> int | None:
        if self.triggered:
            return 0
        return self._timers[0][0] if self._timers else None

    def restore(self, records: Mapping[str, bytes]) -> None:
        # Sorted, so that each schedule comes before its runs.
        for key in sorted(key for key in records if key.startswith(SCHEDULE_KEY)):
            _, name, *part = key.split("/")
            if not part:
                record = decode(ScheduleRecord, records[key])
                submitted = decode(SubmittedSchedule, records[spec_key(name)])
                self.by_name[name] = StoredSchedule(record, submitted)
                if record.next_at_ms is not None:
                    self._timers.add((record.next_at_ms, name))
                if record.triggered:
                    self.triggered[name] = self.by_name[name]
            elif part[0] == "run":
                self.by_name[name].add_run(decode(RunRecord, records[key]))

    def first_due(self, now_ms: int) -> tuple[int, StoredSchedule] | None:
        if not self._timers or self._timers[0][0] > now_ms:
            return None
        at_ms, name = self._timers[0]
        return at_ms, self.by_name[name]

    def set_next_time(self, record: ScheduleRecord, at_ms: int | None) -> None:
        if record.next_at_ms is not None:
            self._timers.remove((record.next_at_ms, record.name))
        if at_ms is not None:
            self._timers.add((at_ms, record.name))
        record.next_at_ms = at_ms
