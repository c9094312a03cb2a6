"""A job of calls, and the futures that wait for it. Only the tracker's thread changes one."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from klamm.futures.jobs import jobs_like
from klamm.futures.outcomes import CallError, outcomes_of, settle
from klamm.futures.worker import CALLS, MAY_PUT_OFF, failure, from_text
from klamm_schemas.events import AttemptEnded, AttemptStarted, Event, Finished
from klamm_schemas.result import Result
from klamm_schemas.status import JobResults

if TYPE_CHECKING:
    from klamm.futures.worker import Outcome


class CallJob:
    def __init__(
        self,
        spec: dict[str, Any],
        sizes: list[int],
        futures: Iterator[Future[Any]],
        *,
        is_map: bool,
    ) -> None:
        """It takes as many futures as it has calls."""
        self.id: str = spec["id"]
        self.spec = spec
        self.waiting: dict[int, list[Future[Any]]] = {
            index: list(islice(futures, size)) for index, size in enumerate(sizes)
        }
        """The futures of each index that has no outcome yet."""
        self.may_exist = False
        """Whether it has been sent, with or without an answer."""
        self.accepted: Result | None = None
        self.finished: Finished | None = None
        self.must_be_cancelled = False
        self.missing_since: float | None = None
        """When the view first failed to show it."""
        self._is_map = is_map
        self._sent = spec if MAY_PUT_OFF in spec["env"] else {}
        """Kept only if some of its calls may have to be sent again."""
        self._succeeded: set[int] = set()
        """The waiting indexes whose results exist, though the view may not have them yet."""
        self._last_ends: dict[int, AttemptEnded] = {}

    @property
    def futures(self) -> list[Future[Any]]:
        return [future for chunk in self.waiting.values() for future in chunk]

    @property
    def first_to_collect(self) -> int | None:
        return min(self.waiting if self.finished else self._succeeded, default=None)

    def hear(self, event: Event) -> None:
        match event:
            case Finished():
                self.finished, self.must_be_cancelled = event, False
            case AttemptEnded(state="succeeded") if event.index in self.waiting:
                self._succeeded.add(event.index)
            case AttemptEnded() if event.index in self.waiting:
                self._last_ends[event.index] = event
            # The futures of a map stay pending, so that leaving its loop can cancel them all.
            case AttemptStarted() if self.waiting and not self._is_map:
                if not _begin(self.waiting[0][0]):
                    self.waiting.clear()
                    self.must_be_cancelled = True

    def collect(self, table: JobResults) -> list["CallJob"]:
        """Returns new jobs for the calls that were put off, in chunks of a size that was made."""
        put_off: dict[Future[Any], bytes] = {}
        made_counts = []
        for row in table.results:
            if futures := self.waiting.get(row.index):
                outcomes = outcomes_of(row.result, len(futures), self._name(row.index))
                made = [outcome for outcome in outcomes if outcome[0] != "put_off"]
                if (count := len(made)) < len(futures):
                    calls = from_text(self._sent["each"][row.index][CALLS])
                    put_off |= zip(futures[count:], calls[count:], strict=True)
                    made_counts.append(count)
                    del futures[count:]
                self._settle(row.index, made)
        if self.finished and table.finished:
            for index, futures in list(self.waiting.items()):
                self._settle(index, [failure(self._cause(index, self.finished))] * len(futures))
        if not put_off:
            return []
        again, left = jobs_like(self._sent, put_off.values(), min(made_counts)), iter(put_off)
        return [CallJob(spec, sizes, left, is_map=True) for spec, sizes in again]

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()
        self.abandon(CallError(f"job {self.id} was cancelled"))

    def abandon(self, error: BaseException) -> None:
        """Fails the futures, and has the job cancelled."""
        if self.waiting and not self.finished:
            self.must_be_cancelled = True
            # If its submit must be repeated, that must not start it. It stays the same job.
            self.spec["suspend"] = True
        self.fail(error)

    def fail(self, error: BaseException) -> None:
        for future in filter(_begin, self.futures):
            with _despite_callbacks():
                future.set_exception(error)
        self.waiting.clear()
        self._succeeded.clear()

    def _settle(self, index: int, outcomes: "list[Outcome]") -> None:
        self._succeeded.discard(index)
        for future, outcome in zip(self.waiting.pop(index), outcomes, strict=True):
            if _begin(future):
                with _despite_callbacks():
                    settle(future, outcome, self._name(index))

    def _name(self, index: int) -> str:
        return f"index {index} of job {self.id}" if self._is_map else f"job {self.id}"

    def _cause(self, index: int, finished: Finished) -> str:
        end = self._last_ends.get(index)
        if finished.state == "cancelled":
            return f"job {self.id} was cancelled"
        if end is None or end.state != "failed":
            return f"job {self.id} failed: {finished.message or finished.reason}"
        cause = end.message or f"it exited with {end.exit_code}"
        logs = f"klamm logs {self.id} --index {index}"
        return f"{self._name(index)} failed on node {end.node}: {cause}; see `{logs}`"


def _begin(future: Future[Any]) -> bool:
    """Returns False if it is cancelled. That wakes `as_completed`, and may be done only once."""
    return future.running() or future.set_running_or_notify_cancel()


def _despite_callbacks() -> suppress:
    """A future shields its owner from most of its callbacks' errors, but not from these. A
    callback gets them from `result()` if the call raised them."""
    return suppress(SystemExit, KeyboardInterrupt)
