"""Turns what an attempt left as its result into a future's value or error."""

import pickle
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from klamm.errors import KlammError
from klamm.futures.worker import failure, from_text

if TYPE_CHECKING:
    from klamm.futures.worker import Outcome


class CallError(KlammError):
    """A call was not made, its process died, or what it gave cannot be brought back."""


class RemoteError(Exception):
    """The `__cause__` of an error that a call raised. Its text is the traceback on the node."""


def outcomes_of(result: str | None, calls: int, where: str) -> "list[Outcome]":
    """One for each call. This unpickles, so the result must be of the caller's own job."""
    if result is None:
        return [failure(f"the process of {where} exited before the call returned")] * calls
    try:
        outcomes: list[Outcome] = from_text(result)
    except Exception as error:
        return [failure(f"the result of {where} cannot be read: {error}")] * calls
    # The calls after one that went wrong were not made.
    return outcomes + outcomes[-1:] * (calls - len(outcomes))


def settle(future: Future[Any], outcome: "Outcome", where: str) -> None:
    kind, pickled, text = outcome
    if kind == "failed":
        future.set_exception(CallError(text))
    elif kind == "raised":
        future.set_exception(_error_of(pickled, text, where))
    else:
        try:
            value = pickle.loads(pickled)
        except Exception as error:
            future.set_exception(CallError(f"the value of {where} cannot be unpickled: {error!r}"))
        else:
            future.set_result(value)


def _error_of(pickled: bytes, traceback: str, where: str) -> BaseException:
    error: BaseException
    try:
        error = pickle.loads(pickled)
    except Exception:
        last_line = traceback.rstrip().rpartition("\n")[2]
        error = CallError(f"the call raised an error that cannot be brought back: {last_line}")
    # An assignment would fail for a frozen dataclass.
    object.__setattr__(error, "__cause__", RemoteError(f"in {where}:\n{traceback.rstrip()}"))
    return error
