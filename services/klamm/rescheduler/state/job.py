"""A job in the rescheduler's memory."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct, json
from msgspec.structs import replace

from klamm.rescheduler.state import memory
from klamm.rescheduler.state.indexes import Done, FollowUp, Indexes
from klamm.runtime.interning import interned
from klamm_schemas.codec import decode, encode_changes
from klamm_schemas.private.progress import JobRecord, StoredJob, selected_in
from klamm_schemas.private.spec import JobSpec, Launch
from klamm_schemas.queue import PriorityClass

_NO_LABELS: dict[str, str] = {}
_labels_in = lru_cache(maxsize=16)(json.Decoder(dict[str, str]).decode)
"""A job has several events in a row."""


class Listing(Struct, frozen=True, gc=False):
    """What the table finds and counts a job by."""

    queue: str | None
    """None once it has finished."""
    status: tuple[str, str]
    """Its state and its reason."""
    is_deleting: bool = False


class Job:
    __slots__ = (
        "_done",
        "_indexes",
        "_labels",
        "expected_ms",
        "is_outcome_open",
        "listing",
        "pauses",
        "record",
        "spec",
    )

    def __init__(self, record: JobRecord, spec: JobSpec) -> None:
        self.record = record
        self._labels = json.encode(spec.labels).decode() if spec.labels else ""
        """Only events need them, and as JSON they take a quarter of the memory."""
        needs, rules = interned(spec.needs), interned(spec.rules)
        self.spec = replace(spec, labels=_NO_LABELS, needs=needs, rules=rules)
        self._indexes: Indexes | None = None
        self._done: dict[int, Done] | None = None
        """Of a finished job that has succeeded in part, for those that come to depend on it."""
        self.is_outcome_open = False
        """Whether an attempt's end decided the outcome within the step that is under way."""
        self.pauses = 0
        """The ends in this step for which the scheduler waits to hear what follows."""
        self.listing: Listing
        """As the table has it."""
        self.expected_ms: int | None = None
        """How long an attempt is expected to run, as of the step that is under way."""

    @classmethod
    def restore(cls, stored: StoredJob) -> "Job":
        job = cls(stored.record, stored.spec)
        if stored.record.memory_milli:
            job.ask_for_memory(stored.record.memory_milli)
        if stored.record.timeout_ms:
            job.hold_to_timeout(stored.record.timeout_ms)
        has_gaps = stored.spec.selected or stored.gates
        if not job.is_finished and (stored.chunks or stored.indexes or has_gaps):
            job._indexes = Indexes.restore(stored)
        elif job.has_succeeded_in_part:
            job._done = Indexes.restore(stored).done
        return job

    @property
    def labels(self) -> dict[str, str]:
        return _labels_in(self._labels) if self._labels else _NO_LABELS

    @property
    def indexes(self) -> Indexes | None:
        """None until the first attempt is asked for, and once the job has finished."""
        if self._indexes is None and self.record.next_index and not self.is_finished:
            self._indexes = Indexes(self.record, self.spec)
            self._indexes.live = dict.fromkeys(range(self.record.next_index), 1)
        return self._indexes

    @property
    def backing_off(self) -> int:
        return self._indexes.backing_off if self._indexes else 0

    @property
    def outgrown(self) -> int:
        return self._indexes.outgrown if self._indexes else 0

    @property
    def next_follow_up(self) -> FollowUp | None:
        return self._indexes.next_due if self._indexes else None

    def starting_indexes(self) -> Indexes:
        """For a caller that is about to ask for attempts, which may be the job's first."""
        self._indexes = self.indexes or Indexes(self.record, self.spec)
        return self._indexes

    @property
    def live(self) -> int:
        """How many attempts were asked for and have not ended."""
        if self._indexes:
            return len(self._indexes.live)
        return self.record.next_index if self.record.finished_at_ms is None else 0

    @property
    def remaining(self) -> int:
        """How many indexes are not done."""
        return self.spec.size - self.record.succeeded - self.record.failed_index_count

    @property
    def uncleared(self) -> int:
        """How many indexes wait for the same index of another job."""
        if not (self.spec.conditions and self.spec.index_parents):
            return 0
        cleared = self._indexes.gates.cleared if self._indexes and self._indexes.gates else 0
        return self.spec.size - cleared - self.record.failed_by_dependency

    @property
    def awaits_whole_job(self) -> bool:
        """Whether it waits for a dependency other than index by index."""
        awaiting = self.record.awaiting
        if not (awaiting and self.spec.conditions):
            return bool(awaiting)
        index_parents = self.spec.index_parents
        return any(parent_id not in index_parents for parent_id in awaiting)

    @property
    def has_succeeded_in_part(self) -> bool:
        return 0 < self.record.succeeded < self.spec.size and not self.spec.needs.gang

    def ended_in(self, chunk: int) -> tuple[int, int]:
        """The bitmaps of a chunk's indexes that have succeeded, and that have failed for good.

        Of a finished job the second may lack some, since all that have not succeeded have failed.
        A gang has none until all have succeeded, since it runs again as a whole.
        """
        if self.record.succeeded == self.spec.size:
            return selected_in(chunk, self.spec.completions, None), 0
        chunks = self._indexes.done if self._indexes else self._done
        done = chunks.get(chunk) if chunks and not self.spec.needs.gang else None
        return (done.succeeded, done.failed) if done else (0, 0)

    @property
    def is_winding_down(self) -> bool:
        """A work queue starts no attempt once one has succeeded."""
        return self.spec.rules.completion_mode == "work_queue" and self.record.succeeded > 0

    @property
    def is_finished(self) -> bool:
        return self.record.finished_at_ms is not None

    @property
    def only_waits(self) -> bool:
        """Whether its record and its spec say all, and only a message or a timer can move it."""
        record = self.record
        if record.running or record.outcome or record.awaited_class or record.awaiting:
            return False
        return self._indexes is None or self._indexes.is_implied

    def new_listing(self) -> Listing:
        record = self.record
        queue = record.queue if record.finished_at_ms is None else None
        return Listing(queue, (record.state, record.reason), record.deleting)

    @property
    def next_memory_milli(self) -> int | None:
        """What an index that runs out of memory now may ask for next."""
        growth = self.spec.rules.memory_growth
        return memory.next_request_milli(self.record, growth) if growth else None

    def ask_for_memory(self, request_milli: int) -> None:
        self.record.memory_milli = request_milli
        self.spec = memory.grown(self.spec, request_milli)

    def take_priority(self, classes: Mapping[str, PriorityClass]) -> None:
        """From the class that it waits for, if that exists by now."""
        if found := classes.get(self.record.awaited_class or ""):
            self.record.priority, self.record.awaited_class = found.value, None

    def hold_to_timeout(self, timeout_ms: int) -> None:
        """Unless its own is no longer."""
        launch = decode(Launch, self.spec.launch)
        if launch.timeout_ms is not None and launch.timeout_ms <= timeout_ms:
            return
        self.record.timeout_ms = timeout_ms
        self.spec = replace(
            self.spec,
            rules=interned(replace(self.spec.rules, runtime_ms=timeout_ms + launch.stop_grace_ms)),
            launch=encode_changes(replace(launch, timeout_ms=timeout_ms)).decode(),
        )

    def save_to(self, state: dict[str, object | None]) -> None:
        """Adds the records to store at the end of a step that has changed the job."""
        if self._indexes and self._indexes.unsaved:
            state.update(self._indexes.unsaved)
            self._indexes.unsaved.clear()
        state[f"{self.record.uid}/job"] = self.record

    def shrink(self) -> None:
        """Between steps, drop what a job that waits or has finished has no use for."""
        record = self.record
        if record.finished_at_ms is not None:
            if self._indexes and self.has_succeeded_in_part:
                self._done = self._indexes.done
            self._indexes = None
            self.spec = replace(self.spec, launch="", rows=())
        elif self.live > 1 and not record.running and self._indexes and self._indexes.is_implied:
            self._indexes = None
        record.queue = interned(record.queue)
        record.message = interned(record.message)
