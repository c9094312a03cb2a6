"""Makes the calls of one attempt until one goes wrong, and leaves their outcomes as its result.

This file's text is the job's command, so that nodes need no Klamm. It must get as far as comparing
versions on any Python, and it loads little, since every attempt pays for that.
"""

from __future__ import annotations

import os
import pickle
import sys
import time
from binascii import a2b_base64, b2a_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Outcome = tuple[str, bytes, str]
    """`returned`, `raised`, `failed` or `put_off`; the pickled value or error; a traceback or a
    cause."""

FUNCTION, CALLS = "PICKLED_FUNCTION", "PICKLED_CALLS"
MAY_PUT_OFF = "CALLS_MAY_BE_PUT_OFF"
"""If it is set, nobody chose the size of the chunk, so it ends once its calls are not trivial."""
_IS_POD = os.environ.get("KLAMM_RESULT_FILE") == "/dev/termination-log"
MOST_OUTCOME_BYTES = 3000 if _IS_POD else 48 * 1024
"""In Base64 they fill a result."""
_TRIVIAL_S, _TRIVIAL_BYTES = 0.5, MOST_OUTCOME_BYTES // 8
_BYTES_AROUND_A_VALUE = 12
_LONGEST_TRACEBACK = 1200 if _IS_POD else 5000


def to_text(plain: object) -> str:
    """For tuples, lists, bytes and strings, which every version of Python pickles alike."""
    return b2a_base64(pickle.dumps(plain, protocol=4), newline=False).decode()


def from_text(text: str) -> Any:
    return pickle.loads(a2b_base64(text))


def python_version() -> str:
    return f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def _main() -> None:
    version, executable, path, function = from_text(os.environ.pop(FUNCTION))
    calls = from_text(os.environ.pop(CALLS))
    if sys.executable == executable:
        sys.path[:] = path + [folder for folder in sys.path if folder not in path]
    if cause := _why_unfit(version):
        outcomes = [failure(cause)]
    else:
        outcomes = _call_all(function, calls)
    text = to_text(outcomes)
    if (size := len(text) * 3 // 4) > MOST_OUTCOME_BYTES:
        text = to_text([failure(_too_large(size, len(calls)))])
    with open(os.environ["KLAMM_RESULT_FILE"], "w") as file:  # noqa: PTH123  # pathlib loads slowly
        file.write(text)


def _why_unfit(callers_version: str) -> str | None:
    here = f"{sys.executable} on node {os.environ['KLAMM_NODE']}"
    if python_version() != callers_version:
        return (
            f"the versions of Python differ: the caller has {callers_version}, and {here} is "
            f"{python_version()}; name another with python= or image="
        )
    try:
        import cloudpickle  # noqa: F401
    except ImportError:
        return f"the package cloudpickle is not installed for {here}"
    return None


def _call_all(function: bytes, calls: list[bytes]) -> list[Outcome]:
    try:
        loaded = pickle.loads(function)
    except Exception as error:
        return [_raised(error)]
    may_put_off = os.environ.pop(MAY_PUT_OFF, None)
    outcomes: list[Outcome] = []
    began_at, size = time.monotonic(), 0
    for arguments in calls:
        is_trivial = time.monotonic() - began_at < _TRIVIAL_S and size < _TRIVIAL_BYTES
        if may_put_off and outcomes and not is_trivial:
            return [*outcomes, ("put_off", b"", "")]
        outcomes.append(_call(loaded, arguments))
        size += len(outcomes[-1][1]) + _BYTES_AROUND_A_VALUE
        if outcomes[-1][0] != "returned":
            break
    return outcomes


def _call(function: Callable[..., object], arguments: bytes) -> Outcome:
    import cloudpickle

    try:
        args, kwargs = pickle.loads(arguments)
        value = function(*args, **kwargs)
    except BaseException as error:
        return _raised(error)
    try:
        return "returned", cloudpickle.dumps(value), ""
    except Exception as error:
        return failure(f"the value that the call returned cannot be pickled: {error}")


def _raised(error: BaseException) -> Outcome:
    import traceback

    import cloudpickle

    text = "".join(traceback.format_exception(error))
    print(text, end="", file=sys.stderr)
    try:
        pickled = cloudpickle.dumps(error)
    except Exception:
        pickled = b""
    # The traceback alone still tells what happened.
    if len(pickled) > MOST_OUTCOME_BYTES // 2:
        pickled = b""
    return "raised", pickled, _shortened(text)


def _shortened(traceback: str) -> str:
    if len(traceback) <= _LONGEST_TRACEBACK:
        return traceback
    half = _LONGEST_TRACEBACK // 2
    return f"{traceback[:half]} [the log has the rest] {traceback[-half:]}"


def failure(cause: str) -> Outcome:
    return "failed", b"", cause


def _too_large(size: int, calls: int) -> str:
    limit = f"{size} bytes pickled, and the limit is {MOST_OUTCOME_BYTES}"
    if calls > 1:
        return (
            f"the values of a chunk of {calls} calls are too large: {limit}; give a lower chunksize"
        )
    return f"the call's value is too large: {limit}; write it to a shared folder instead"


if __name__ == "__main__":
    _main()
