"""A call to the gateway is a generator of steps, and does no I/O itself.

So each is written once, and the blocking and the asynchronous client only carry out the steps.
"""

import json
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec

from klamm.errors import BadInputError, ForbiddenError, KlammError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    import httpx
    from httpx_sse import EventSource

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

ANSWER_TIMEOUT_S = 60
CONNECT_TIMEOUT_S = 5
PATIENCE_S = 10
"""How long a call keeps retrying, if it is safe to repeat."""
LONG_PATIENCE_S = 300
"""How long a call keeps retrying if its purpose is to wait anyway."""

_RETRY_PAUSE_S = 0.25
_LONGEST_QUERY = 32_000
_ERRORS = {
    401: ForbiddenError,
    403: ForbiddenError,
    404: NotFoundError,
    410: NotFoundError,
    413: BadInputError,
    422: BadInputError,
    **dict.fromkeys((429, 502, 503, 504), UnavailableError),
}


@dataclass(frozen=True, slots=True)
class Request:
    """Asks for an `Answer`. The messages of an event stream are fetched with `Read`."""

    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: bytes | None = None
    timeout_s: float = ANSWER_TIMEOUT_S

    @property
    def parameters(self) -> dict[str, Any]:
        given = {name: value for name, value in self.query.items() if value is not None}
        try:
            size = len(urlencode(given, doseq=True))
        except UnicodeError:
            raise BadInputError("a filter holds bytes that are not text") from None
        if size > _LONGEST_QUERY:
            raise BadInputError(f"the filters take {size} bytes; the limit is {_LONGEST_QUERY}")
        return given

    @property
    def timeouts(self) -> tuple[float, float, float, float]:
        """To connect, to read, to write and to get a connection from the pool."""
        return CONNECT_TIMEOUT_S, self.timeout_s, ANSWER_TIMEOUT_S, ANSWER_TIMEOUT_S


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    body: bytes
    retry_after: str = ""

    @classmethod
    def of(cls, response: "httpx.Response", body: bytes) -> "Answer":
        return cls(response.status_code, body, response.headers.get("retry-after", ""))


class Read:
    """Asks for the next server-sent event, or None once the stream has ended or broken."""


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


@dataclass(frozen=True, slots=True)
class Item(Generic[T]):
    """A value to hand to the caller."""

    value: T


Steps = Generator[Request | Pause | Read, Any, T]
Stream = Generator[Request | Pause | Read | Item[T], Any, None]


def once(steps: Steps[T]) -> Stream[T]:
    yield Item((yield from steps))


def event_source(response: "httpx.Response") -> "EventSource | None":
    """Returns a reader of server-sent events, or None if the response holds something else."""
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        return None
    # It loads httpx, which `import klamm` must not pay for.
    from httpx_sse import EventSource

    return EventSource(response)


def unreachable(url: str, error: Exception) -> Answer:
    detail = f"cannot reach the gateway at {url}: {str(error) or type(error).__name__}"
    return Answer(503, json.dumps({"detail": detail}).encode())


def ask(request: Request, patience_s: float = PATIENCE_S) -> Steps[bytes]:
    """Sends a request, and retries for `patience_s` while the gateway is unavailable.

    Even with 0 it retries after a 429, by which the gateway says that it did nothing.
    """
    began_at = time.monotonic()
    while True:
        answer: Answer = yield request
        # A 409 carries a result, like the others, and no error of HTTP.
        if 200 <= answer.status < 300 or answer.status == 409:
            return answer.body
        error, waited_s = _error_of(answer), time.monotonic() - began_at
        if answer.status == 429 and answer.retry_after.isdecimal():
            if waited_s + int(answer.retry_after) > max(patience_s, PATIENCE_S):
                raise error
            yield Pause(int(answer.retry_after))
        elif isinstance(error, UnavailableError) and waited_s < patience_s:
            yield Pause(_RETRY_PAUSE_S)
        else:
            raise error


def get(kind: type[T], path: str, patience_s: float = PATIENCE_S, /, **query: Any) -> Steps[T]:
    return parse(kind, (yield from ask(Request("GET", path, query), patience_s)))


def parse(kind: type[T], body: bytes) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise KlammError(f"the answer is not that of a Klamm gateway: {error}") from None


def as_method(call: Callable[..., Any]) -> Callable[[F], F]:
    """Gives a client's method the name, the docstring and the parameters of its call."""

    def decorate(method: F) -> F:
        own = Parameter("self", Parameter.POSITIONAL_ONLY)
        described = signature(method).replace(
            parameters=[own, *signature(call).parameters.values()],
            return_annotation=Parameter.empty,
        )
        wraps(call)(method)
        method.__signature__ = described  # type: ignore[attr-defined]
        return method

    return decorate


def _error_of(answer: Answer) -> KlammError:
    try:
        detail = json.loads(answer.body)["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"the answer was {answer.status}; is that the address of a Klamm gateway?"
    return _ERRORS.get(answer.status, KlammError)(detail)
