"""The calls that wait for what is still to happen."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple, get_args, get_type_hints

from klamm.client.queries import AnyOf, as_list, as_pairs, status, summary
from klamm.client.references import JobReference, path_of, split
from klamm.client.steps import (
    LONG_PATIENCE_S,
    PATIENCE_S,
    Item,
    Pause,
    Read,
    Request,
    Steps,
    Stream,
    ask,
    get,
    parse,
)
from klamm.errors import KlammError, NotFoundError
from klamm_schemas.events import AnyEvent, Event
from klamm_schemas.result import Result
from klamm_schemas.status import JobStatus, JobSummary, LogPage, LogStream

_POLL_S = 0.25
_LONGEST_POLL_S = 1.0
_RECONNECT_S = 0.25
_APPEARS_WITHIN_S = 60
_CLOCK_MARGIN = timedelta(minutes=5)
"""Events are found by the brokers' clocks, and a job's creation is by the rescheduler's."""
_EVENT_CLASSES = {
    kind: form for form in get_args(AnyEvent) for kind in get_args(get_type_hints(form)["type"])
}


class Delivery(NamedTuple):
    event: Event
    """An instance of its type's class in `klamm_schemas.events`, if this release has one."""
    cursor: str
    """The value of `after` that gives what follows it."""


def wait(job: JobReference, *, timeout: float = math.inf) -> Steps[JobStatus]:
    """Wait until a job has finished, well or not. Raises `TimeoutError` after so many seconds."""
    deadline, pause_s = time.monotonic() + timeout, 0.02
    while True:
        left_s = deadline - time.monotonic()
        job = yield from wait_until_visible(job, left_s)
        if job.finished_at:
            return (yield from status(job))
        if left_s <= 0:
            raise TimeoutError(f"job {job.id} is still {job.state}: {job.message}".rstrip(": "))
        yield Pause(min(pause_s, left_s))
        pause_s = min(1.3 * pause_s, _LONGEST_POLL_S)


def watch(job: JobReference) -> Stream[Event]:
    """A job's events from its first, up to `finished`. Each comes once, even across an outage."""
    found = yield from wait_until_visible(job)
    since = datetime.fromisoformat(found.created_at) - _CLOCK_MARGIN
    query = {"job": found.id, "since": since.isoformat(), "follow": not found.finished_at}

    def pick(delivery: Delivery) -> Iterator[Item[Event] | None]:
        if delivery.event.uid == found.uid:
            yield Item(delivery.event)
            if delivery.event.type == "finished":
                yield None

    yield from _stream_events(query, pick)


def events(
    *,
    job: AnyOf = None,
    queue: AnyOf = None,
    labels: Mapping[str, str] | None = None,
    types: Iterable[str] = (),
    since: datetime | None = None,
    after: str | None = None,
    follow: bool = True,
) -> Stream[Delivery]:
    """Events with their cursors: from a cursor, from a time, or else from when iteration starts.

    Each comes once, even across an outage. Without `follow` it ends at the present.
    """
    query = {
        "job": as_list(job),
        "queue": as_list(queue),
        "label": as_pairs(labels),
        "type": as_list(types),
        "since": since and since.astimezone().isoformat(),
        "after": after,
        "follow": follow,
    }
    return _stream_events(query, lambda delivery: [Item(delivery)])


def cursor() -> Steps[str]:
    """The present, as the value of `after` that gives the events from now on."""
    while True:
        yield from _open_events({"follow": False}, PATIENCE_S)
        while message := (yield Read()):
            if message.id:
                return str(message.id)
        yield Pause(_RECONNECT_S)


def logs(
    job: JobReference,
    *,
    index: int = 0,
    attempt: int | None = None,
    stream: LogStream | None = None,
) -> Steps[str]:
    """What an attempt has printed so far. By default the index's latest, and both streams."""
    text, start = "", 0
    while True:
        page = yield from _log_page(job, index, attempt, start, stream)
        text, attempt, start = text + page.text, page.number, page.next
        if not page.more:
            return text


def follow_logs(
    job: JobReference,
    *,
    index: int = 0,
    attempt: int | None = None,
    stream: LogStream | None = None,
) -> Stream[str]:
    """What an attempt prints, in pieces, until it ends. It waits for the attempt to start."""
    start, has_finished = 0, False
    while True:
        try:
            page = yield from _log_page(job, index, attempt, start, stream)
        except NotFoundError:
            if has_finished:
                raise
            # If it has finished since, one more look settles it.
            has_finished = bool((yield from wait_until_visible(job)).finished_at)
        else:
            if page.text:
                yield Item(page.text)
            attempt, start = page.number, page.next
            if page.more:
                continue
            if page.ended:
                return
        yield Pause(_POLL_S)


def wait_until_visible(job: JobReference, left_s: float = math.inf) -> Steps[JobSummary]:
    """The view may be behind the result of a submit."""
    deadline = time.monotonic() + min(_APPEARS_WITHIN_S, left_s)
    while True:
        try:
            return (yield from summary(job, patience_s=min(LONG_PATIENCE_S, left_s)))
        except NotFoundError:
            is_due = isinstance(job, Result) and job.type in ("accepted", "pending")
            if not is_due or time.monotonic() > deadline:
                raise
        yield Pause(_POLL_S)


def _log_page(
    job: JobReference, index: int, attempt: int | None, start: int, stream: LogStream | None
) -> Steps[LogPage]:
    query = {"uid": split(job)[1], "index": index, "attempt": attempt, "start": start}
    return get(LogPage, f"{path_of(job)}/logs", **query, stream=stream)


def _stream_events(
    query: dict[str, Any], pick: Callable[[Delivery], Iterable[Item[Any] | None]]
) -> Stream[Any]:
    """`pick` gives the items for an event, and None to stop."""
    while True:
        yield from _open_events(query, LONG_PATIENCE_S)
        while message := (yield Read()):
            if not message.id:
                continue
            query = query | {"after": message.id}
            if message.event == "end":
                return
            # A `cursor` message only moves the cursor, and a proxy's keep-alive has no data.
            if message.event == "message" and message.data:
                for item in pick(Delivery(_event_of(message.data.encode()), message.id)):
                    if item is None:
                        return
                    yield item
        yield Pause(_RECONNECT_S)


def _open_events(query: dict[str, Any], patience_s: float) -> Steps[None]:
    if (yield from ask(Request("GET", "/v1/events", query), patience_s)):
        raise KlammError("the answer is not a stream of events; is that a Klamm gateway?")


def _event_of(data: bytes) -> Event:
    event = parse(Event, data)
    return parse(_EVENT_CLASSES[event.type], data) if event.type in _EVENT_CLASSES else event
