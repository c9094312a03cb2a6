"""Turns calls into jobs. The function is a variable, and each row of `each` is a chunk of calls."""

import inspect
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any

import cloudpickle

from klamm.errors import BadInputError
from klamm.futures import worker
from klamm_schemas.durations import parse_duration
from klamm_schemas.limits import (
    MAX_COMMAND_BYTES,
    MAX_JOB_RESULT_BYTES,
    MAX_RESULT_BYTES,
    MAX_TABLE_COMMAND_BYTES,
)

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

MOST_PICKLED_BYTES = 90_000
"""In Base64 they fit a variable, for which Linux allows 128 KiB."""
_TABLE_BYTES = MAX_TABLE_COMMAND_BYTES - MAX_COMMAND_BYTES
_MOST_ROWS = MAX_JOB_RESULT_BYTES // MAX_RESULT_BYTES
_SHORTEST_TTL = timedelta(minutes=10)
"""Longer than a submit is repeated for, since a job that is gone would run again."""
_BYTES_AROUND_A_ROW = len(f'{{"{worker.CALLS}": ""}}, ')
_OWN_FIELDS = (
    *("id", "command", "args", "each", "matrix", "completions"),
    *("indexes", "completion_mode", "gang", "success_policy"),
)
_CALLERS_PYTHON_IF_THERE = '[ -x "$0" ] && exec "$0" -c "$1"; exec python3 -c "$1"'


class JobMaker:
    def __init__(self, fields: Mapping[str, Any], python: str | os.PathLike[str] | None) -> None:
        if taken := [name for name in _OWN_FIELDS if name in fields]:
            raise BadInputError(f"{taken[0]}: cannot be given, since each call has its own")
        _check_ttl(fields.get("ttl_after_finished"))
        self.labels = {"klamm/futures": secrets.token_hex(8)}
        """Only the jobs that are made here have them."""
        source = inspect.getsource(worker)
        if python or fields.get("image"):
            command = [os.fspath(python or "python3"), "-c", source]
        else:
            command = ["sh", "-c", _CALLERS_PYTHON_IF_THERE, sys.executable, source]
        labels = {**fields.get("labels", {}), **self.labels}
        self._fields = {**fields, "command": command, "labels": labels}

    def jobs(
        self,
        function: Callable[..., Any],
        calls: Iterable[Arguments],
        chunksize: int,
        *,
        may_put_off: bool = False,
    ) -> Iterator[tuple[dict[str, Any], list[int]]]:
        """As few jobs as hold the calls, each with the number of calls of each of its indexes."""
        env = {**self._fields.get("env", {}), worker.FUNCTION: _function_text(function)}
        if may_put_off:
            env[worker.MAY_PUT_OFF] = "1"
        pickled = (_pickled(arguments, "an argument") for arguments in calls)
        return jobs_like(self._fields | {"env": env}, pickled, chunksize)


def jobs_like(
    job: dict[str, Any], calls: Iterable[bytes], chunksize: int
) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """With the job's function and fields, and these pickled arguments."""
    for table in _tables(_chunks(iter(calls), chunksize, worker.MAY_PUT_OFF in job["env"])):
        rows = [{worker.CALLS: text} for text, _ in table]
        own = {"id": f"call-{secrets.token_hex(8)}", "each": rows}
        yield job | own, [size for _, size in table]


def _check_ttl(ttl: object) -> None:
    # Any other fault of a field is for the gateway to name.
    with suppress(ValueError):
        if (ttl if isinstance(ttl, timedelta) else parse_duration(str(ttl))) < _SHORTEST_TTL:
            raise BadInputError("ttl_after_finished: must be at least 10m, to outlast an outage")


def _function_text(function: Callable[..., Any]) -> str:
    path = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100  # links must stay
    pickled = _pickled(function, "the function")
    text = worker.to_text((worker.python_version(), sys.executable, path, pickled))
    _check_size(text, "the function, with the values that it refers to, is", "")
    return text


def _chunks(calls: Iterator[bytes], chunksize: int, may_split: bool) -> Iterator[tuple[str, int]]:
    while chunk := list(islice(calls, chunksize)):
        text = worker.to_text(chunk)
        if len(chunk) == 1:
            _check_size(text, "the call's arguments are", "")
        elif may_split and _size_of(text) > MOST_PICKLED_BYTES:
            yield from _chunks(iter(chunk), len(chunk) // 2, may_split)
            continue
        else:
            what = f"the arguments of a chunk of {len(chunk)} calls are"
            _check_size(text, what, "lower chunksize, or ")
        yield text, len(chunk)


def _tables(chunks: Iterable[tuple[str, int]]) -> Iterator[list[tuple[str, int]]]:
    table: list[tuple[str, int]] = []
    table_bytes = 0
    for text, size in chunks:
        row_bytes = len(text) + _BYTES_AROUND_A_ROW
        if table_bytes + row_bytes > _TABLE_BYTES or len(table) == _MOST_ROWS:
            yield table
            table, table_bytes = [], 0
        table.append((text, size))
        table_bytes += row_bytes
    if table:
        yield table


def _pickled(value: object, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise BadInputError(f"{what} cannot be pickled: {error}") from error


def _size_of(text: str) -> int:
    return len(text) * 3 // 4


def _check_size(text: str, what_is: str, remedy: str) -> None:
    if (size := _size_of(text)) > MOST_PICKLED_BYTES:
        raise BadInputError(
            f"{what_is} too large: {size} bytes pickled, and the limit is {MOST_PICKLED_BYTES}; "
            f"{remedy}pass the path of a file in a shared folder"
        )
