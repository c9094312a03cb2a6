"""The client for ordinary code."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from klamm.client import bulk, commands, following, many_logs, pipelines, queries, scheduling
from klamm.client.discovery import locate
from klamm.client.lag import LagNotice
from klamm.client.steps import (
    Answer,
    Item,
    Pause,
    Request,
    Steps,
    Stream,
    as_method,
    event_source,
    once,
    unreachable,
)

if TYPE_CHECKING:
    from httpx_sse import ServerSentEvent

P = ParamSpec("P")
T = TypeVar("T")


def _call(call: Callable[P, Steps[T]]) -> Callable[Concatenate["Client", P], T]:
    @as_method(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        (value,) = self._run(once(call(*args, **kwargs)))
        return value

    return method


def _stream(
    call: Callable[P, Stream[T]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @as_method(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return self._run(call(*args, **kwargs))

    return method


class Client:
    """Talks to a gateway. Threads may share one.

    Without arguments it finds the cluster as the `klamm` command does: by KLAMM_GATEWAY and
    KLAMM_TOKEN, or else the local one.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        # Only now, since it takes several times as long to load as all the rest.
        import httpx

        location = locate(url, token)
        self.url = location.url
        self._http = httpx.Client(**location.http_options())
        self._http_error = httpx.HTTPError
        self._lag_notice = LagNotice()

    @property
    def lag(self) -> dict[str, int]:
        """The services that were late at the last answer, each with its seconds."""
        return self._lag_notice.seconds

    @property
    def is_closed(self) -> bool:
        return self._http.is_closed

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    submit = _call(commands.submit)
    submit_all = _call(commands.submit_all)
    cancel = _call(commands.cancel)
    delete = _call(commands.delete)
    suspend = _call(commands.suspend)
    resume = _call(commands.resume)
    retry = _call(commands.retry)
    update = _call(commands.update)
    rerun = _call(commands.rerun)
    send = _stream(commands.send)

    cancel_all = _call(bulk.cancel_all)
    delete_all = _call(bulk.delete_all)
    suspend_all = _call(bulk.suspend_all)
    resume_all = _call(bulk.resume_all)
    update_all = _call(bulk.update_all)

    submit_pipeline = _call(pipelines.submit_pipeline)
    pipeline = _call(pipelines.pipeline)
    repair = _call(pipelines.repair)

    apply_schedule = _call(scheduling.apply_schedule)
    delete_schedule = _call(scheduling.delete_schedule)
    pause_schedule = _call(scheduling.pause_schedule)
    resume_schedule = _call(scheduling.resume_schedule)
    trigger_schedule = _call(scheduling.trigger_schedule)
    schedules = _call(scheduling.schedules)
    schedule_spec = _call(scheduling.schedule_spec)

    summary = _call(queries.summary)
    status = _call(queries.status)
    spec = _call(queries.spec)
    results = _call(queries.results)
    top = _call(queries.top)
    explain = _call(queries.explain)
    definitions = _call(queries.definitions)
    nodes = _call(queries.nodes)
    doctor = _call(queries.doctor)
    count_jobs = _call(queries.count_jobs)
    jobs = _stream(queries.jobs)
    usage = _stream(queries.usage)
    dead_letters = _stream(queries.dead_letters)

    wait = _call(following.wait)
    logs = _call(following.logs)
    cursor = _call(following.cursor)
    watch = _stream(following.watch)
    events = _stream(following.events)
    follow_logs = _stream(following.follow_logs)
    log_pages = _stream(many_logs.log_pages)

    def _run(self, steps: Stream[T]) -> Generator[T, None, None]:
        reply: Any = None
        messages: Iterator[ServerSentEvent] = iter(())
        with ExitStack() as latest:
            while True:
                try:
                    step, reply = steps.send(reply), None
                except StopIteration:
                    return
                if isinstance(step, Item):
                    yield step.value
                elif isinstance(step, Pause):
                    time.sleep(step.seconds)
                elif isinstance(step, Request):
                    latest.close()
                    reply, messages = self._request(step, latest)
                else:
                    try:
                        reply = next(messages, None)
                    except self._http_error:
                        reply = None

    def _request(
        self, step: Request, stack: ExitStack
    ) -> tuple[Answer, Iterator["ServerSentEvent"]]:
        opening = self._http.stream(
            step.method, step.path, params=step.parameters, content=step.body, timeout=step.timeouts
        )
        try:
            response = stack.enter_context(opening)
            self._lag_notice.read(response.headers)
            if source := event_source(response):
                return Answer.of(response, b""), source.iter_sse()
            return Answer.of(response, response.read()), iter(())
        except self._http_error as error:
            return unreachable(self.url, error), iter(())
