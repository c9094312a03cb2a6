"""Reads the headers of a record of `commands`, which anyone may have written."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from klamm.runtime.core import Headers
from klamm_schemas.headers import AFTER, REPLACES, RERUN_OF, USER
from klamm_schemas.names import as_name, as_user
from klamm_schemas.private.messages import Submission

_KNOWN = (USER, AFTER, RERUN_OF, REPLACES)
_KEPT_BYTES = 1024
"""More than any valid value has, so one that is cut short is still refused."""
_MOST_DIGITS = 18


def known_headers(headers: Headers) -> tuple[tuple[str, bytes], ...]:
    """Those that Klamm reads, small enough to be stored. Of several with one name, the last."""
    known = {name: value for name, value in headers if name in _KNOWN}
    return tuple((name, value[:_KEPT_BYTES]) for name, value in known.items() if value)


def with_headers(submission: Submission, headers: Headers) -> Submission:
    """Raises `ValueError`."""
    for name, value in known_headers(headers):
        with _blaming(name):
            if name == AFTER:
                submission = replace(submission, after=_as_arrival(value))
            elif name == RERUN_OF:
                submission = replace(submission, rerun_of=as_name(_as_text(value)))
            elif name == REPLACES:
                spec = replace(submission.spec, replaces=as_name(_as_text(value)))
                submission = replace(submission, spec=spec)
            elif submission.user is None:
                submission = replace(submission, user=as_user(_as_text(value)))
    return submission


def user_in(headers: Headers) -> str | None:
    """Raises `ValueError`."""
    value = dict(known_headers(headers)).get(USER)
    with _blaming(USER):
        return as_user(_as_text(value)) if value else None


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the header {name} {error}") from None


def _as_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeError:
        raise ValueError("is not UTF-8") from None


def _as_arrival(value: bytes) -> int:
    if not value.isdigit() or len(value) > _MOST_DIGITS:
        raise ValueError("must be the arrival of an accepted event, in decimal")
    return int(value)
