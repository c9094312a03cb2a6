"""The client for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing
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


def _call(
    call: Callable[P, Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @as_method(call)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        (value,) = [value async for value in self._run(once(call(*args, **kwargs)))]
        return value

    return method


def _stream(
    call: Callable[P, Stream[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[T, None]]:
    @as_method(call)
    def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T, None]:
        return self._run(call(*args, **kwargs))

    return method


class AsyncClient:
    """Has the methods of `Client`, for use with `await` and `async for`."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        import httpx

        location = locate(url, token)
        self.url = location.url
        self._http = httpx.AsyncClient(**location.http_options())
        self._http_error = httpx.HTTPError
        self._lag_notice = LagNotice()

    @property
    def lag(self) -> dict[str, int]:
        """The services that were late at the last answer, each with its seconds."""
        return self._lag_notice.seconds

    @property
    def is_closed(self) -> bool:
        return self._http.is_closed

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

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

    async def _run(self, steps: Stream[T]) -> AsyncGenerator[T, None]:
        reply: Any = None
        messages = None
        async with AsyncExitStack() as latest:
            while True:
                try:
                    step, reply = steps.send(reply), None
                except StopIteration:
                    return
                if isinstance(step, Item):
                    yield step.value
                elif isinstance(step, Pause):
                    await asyncio.sleep(step.seconds)
                elif isinstance(step, Request):
                    await latest.aclose()
                    reply, messages = await self._request(step, latest)
                else:
                    try:
                        reply = await anext(messages, None) if messages else None
                    except self._http_error:
                        reply = None

    async def _request(
        self, step: Request, stack: AsyncExitStack
    ) -> tuple[Answer, AsyncIterator["ServerSentEvent"] | None]:
        opening = self._http.stream(
            step.method, step.path, params=step.parameters, content=step.body, timeout=step.timeouts
        )
        try:
            response = await stack.enter_async_context(opening)
            self._lag_notice.read(response.headers)
            if source := event_source(response):
                messages = await stack.enter_async_context(aclosing(source.aiter_sse()))
                return Answer.of(response, b""), messages
            return Answer.of(response, await response.aread()), None
        except self._http_error as error:
            return unreachable(self.url, error), None
