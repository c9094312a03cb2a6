"""The call that reads the output of many indexes, in few requests."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from klamm.client.following import wait_until_visible
from klamm.client.queries import status
from klamm.client.references import JobReference, path_of, split
from klamm.client.steps import Item, Pause, Stream, get
from klamm.errors import BadInputError
from klamm_schemas.index_sets import Interval, format_index_set, parse_index_set
from klamm_schemas.limits import MAX_COMPLETIONS
from klamm_schemas.status import JobStatus, LogPage, LogPages, LogStream

_POLL_S = 0.5
_PER_REQUEST = 250
"""So many ranges and so many positions still fit the line of a request."""


def log_pages(
    job: JobReference,
    *,
    indexes: str | Iterable[int] | None = None,
    attempt: int | None = None,
    stream: LogStream | None = None,
    follow: bool = False,
) -> Stream[LogPage]:
    """What many indexes have printed, in pages that name their index. `indexes` is a set such as
    `"0-5"` or a list of numbers, and by default all.

    With `follow` it goes on, also into their retries, until those indexes or the job have ended.
    """
    reader = _Reader(_intervals(indexes), attempt, stream)
    job = yield from wait_until_visible(job)
    if not follow:
        yield from reader.read(job)
        return
    while reader.wanted:
        # Before the logs, so that an index that is done here has all of its output there.
        now = yield from status(job, attempts=0)
        yield from reader.read(job)
        if now.finished_at is not None and not reader.may_have_retries:
            return
        reader.drop_done(now)
        if reader.wanted and now.finished_at is None:
            yield Pause(_POLL_S)


class _Reader:
    def __init__(
        self, wanted: list[Interval], attempt: int | None, stream: LogStream | None
    ) -> None:
        self.wanted = wanted
        self._attempt = attempt
        self._stream = stream
        self._positions: dict[int, tuple[int, int]] = {}
        """By index: the number of the attempt to read, and where in its log."""
        self._ended: set[int] = set()
        """The indexes whose attempt was read to its end in the last round. Another may follow."""

    @property
    def may_have_retries(self) -> bool:
        return bool(self._ended)

    def read(self, job: JobReference) -> Stream[LogPage]:
        """One round: all that there is now of one attempt of each index."""
        self._ended = set()
        start = 0
        while window := self._window(start):
            last = window[-1][1]
            resumed = (item for item in self._positions.items() if start <= item[0] <= last)
            answer = yield from get(
                LogPages,
                f"{path_of(job)}/log-pages",
                uid=split(job)[1],
                indexes=",".join(f"{low}-{high}" for low, high in window),
                attempt=self._attempt,
                stream=self._stream,
                start=[f"{index}.{number}.{at}" for index, (number, at) in resumed],
            )
            for page in answer.pages:
                is_over = page.ended and not page.more
                is_new = page.index not in self._positions
                if is_over:
                    self._ended.add(page.index)
                position = (page.number + 1, 0) if is_over else (page.number, page.next)
                self._positions[page.index] = position
                if page.text or is_over or is_new:
                    yield Item(page)
            start = last + 1 if answer.next is None else answer.next

    def drop_done(self, job: JobStatus) -> None:
        """Stops asking for the indexes of which nothing more will come."""
        sets = filter(None, (job.completed_indexes, job.failed_indexes))
        done = sorted(interval for text in sets for interval in parse_index_set(text))
        ended = [(index, index) for index in sorted(self._ended)]
        self.wanted = _without(self.wanted, _without(done, ended))
        if self._attempt:
            self.wanted = _without(self.wanted, ended)
        self._positions = {i: at for i, at in self._positions.items() if _holds(self.wanted, i)}

    def _window(self, start: int) -> list[Interval]:
        """As many of the wanted indexes from `start` on as one request can name."""
        at = bisect_left(self.wanted, start, key=lambda interval: interval[1])
        window = [(max(first, start), last) for first, last in self.wanted[at : at + _PER_REQUEST]]
        resumed = sorted(index for index in self._positions if index >= start)
        if len(resumed) > _PER_REQUEST:
            return _without(window, [(resumed[_PER_REQUEST], MAX_COMPLETIONS)])
        return window


def _intervals(indexes: str | Iterable[int] | None) -> list[Interval]:
    if indexes is None:
        return [(0, MAX_COMPLETIONS)]
    if not isinstance(indexes, str):
        indexes = format_index_set((index, index) for index in sorted(set(indexes)))
    try:
        return _without(parse_index_set(indexes), [(MAX_COMPLETIONS + 1, sys.maxsize)])
    except ValueError as error:
        raise BadInputError(f"indexes: {error}") from None


def _holds(intervals: list[Interval], index: int) -> bool:
    at = bisect_right(intervals, index, key=lambda interval: interval[0])
    return at > 0 and index <= intervals[at - 1][1]


def _without(intervals: list[Interval], holes: list[Interval]) -> list[Interval]:
    """Both lists rise."""
    left = []
    for first, last in intervals:
        at = bisect_left(holes, first, key=lambda hole: hole[1])
        while at < len(holes) and holes[at][0] <= last:
            if holes[at][0] > first:
                left.append((first, holes[at][0] - 1))
            first, at = holes[at][1] + 1, at + 1
        if first <= last:
            left.append((first, last))
    return left
