"""Sets a job's fields from flags, and blames a flag for what then is wrong."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from klamm.cli.options import read_time
from klamm.cli.submitting.flags import FLAGS, Given
from klamm.errors import BadInputError
from klamm.files.jobs import MOST_FAULTS, command_bytes
from klamm_schemas.forms import Problem, printable, problems
from klamm_schemas.job import Job
from klamm_schemas.limits import MAX_TABLE_COMMAND_BYTES
from klamm_schemas.quantities import parse_quantity

_LEAST_MEMORY = 4 * 2**20
"""Less than this with no unit was meant as megabytes, which is how Slurm reads it."""
_IN_CAUSES = {
    "a timeout": "--timeout",
    "an active_deadline": "--active-deadline",
    "resources.memory": "--memory",
}


class Overrides:
    def __init__(self, flags: Given, note: Callable[[str], None]) -> None:
        self._note = note
        self._fields: dict[str, Any] = {}
        self._given = [flag for flag in FLAGS if flag.name in flags and flag.name != "--file"]
        if "--each" in flags and "--completions" in flags:
            raise BadInputError("--each: sets the number of indexes, so leave out --completions")
        for flag in self._given:
            try:
                value = _READERS.get(flag.name, str)(flags[flag.name])
            except ValueError as error:
                raise BadInputError(f"{flag.name}: {printable(str(error))}") from None
            field, _, key = flag.field.partition(".")
            if key:
                value = self._fields.get(field, {}) | {key: value}
            elif field == "depends_on":
                value = self._fields.get(field, []) + value
            self._fields[field] = value

    def new_job(self, data: dict[str, Any]) -> Job:
        data = self._merged(data)
        try:
            job = Job.model_validate(data)
        except ValidationError as error:
            raise self.refusal(error) from None
        if "each" in self._fields and (size := command_bytes(job)) > MAX_TABLE_COMMAND_BYTES:
            raise BadInputError(
                f"--each: the job takes {size} bytes with its rows, and the limit is "
                f"{MAX_TABLE_COMMAND_BYTES}; each row repeats the names of the columns, so "
                "shorten those, or split the table"
            )
        return job

    def changed(self, job: Job) -> Job:
        return self.new_job(job.as_data()) if self._fields else job

    def refusal(self, error: ValidationError) -> BadInputError:
        return BadInputError("\n".join(map(self._blamed, problems(error)[:MOST_FAULTS])))

    def _merged(self, old: dict[str, Any]) -> dict[str, Any]:
        data = dict(old)
        if rows := self._fields.get("each"):
            data.pop("completions", None)
            if "env" in data:
                data["env"] = {n: v for n, v in data["env"].items() if n not in rows[0]}
        for field, value in self._fields.items():
            if isinstance(value, dict):
                data[field] = (data.get(field) or {}) | value
            elif field == "depends_on":
                given = data.get(field, [])
                data[field] = given + [entry for entry in value if entry not in given]
            else:
                data[field] = value
        if (folder := self._fields.get("working_dir")) and not data.get("image"):
            data["working_dir"] = str(Path(folder).absolute())
        if data.get("limits") and "resources" in self._fields:
            data["limits"] = _limits(old, self._fields["resources"])
        if retries := re.fullmatch(r"\d{1,10}", self._fields.get("backoff_limit_per_index", "")):
            self._make_room_for_retries(data, int(retries[0]))
        return data

    def _make_room_for_retries(self, data: dict[str, Any], retries: int) -> None:
        """Lifts the job's other limits where they would stop even one index sooner."""
        policy = data.get("reschedule") or {}
        if policy.get("attempts") is not None and policy["attempts"] < retries:
            self._note(f"--retries replaces the job's reschedule.attempts of {policy['attempts']}")
            data["reschedule"] = policy | {"attempts": None, "interval": None}
        limit = data.get("backoff_limit")
        if limit is not None and limit < retries:
            self._note(f"--retries replaces the job's backoff_limit of {limit}")
            del data["backoff_limit"]
        elif limit is not None and retries:
            self._note(f"the job still fails after {limit} retries in all, by its backoff_limit")

    def _blamed(self, problem: Problem) -> str:
        path, cause = ".".join(map(str, problem.path)), problem.cause
        for flag in self._given:
            if f"{path}.".startswith(f"{flag.field}.") or flag.field.startswith(f"{path}."):
                for words, name in _IN_CAUSES.items():
                    cause = cause.replace(words, name)
                is_named = flag.name in ("--env", "--label") and len(problem.path) > 1
                key = f" {problem.path[1]}" if is_named and problem.path[1] else ""
                return f"{flag.name}{key}: {cause}"
        # The job was valid by itself, so one of its fields is at odds with a flag.
        names = [flag.name for flag in self._given if flag.field.partition(".")[0] in cause]
        names = names or [flag.name for flag in self._given if path != "command"]
        return f"{', '.join(names)}: the job's {problem}" if names else str(problem)


def _limits(job: dict[str, Any], asked: dict[str, str]) -> dict[str, str]:
    """A limit follows its request if it was equal to it, or would now be below it."""
    limits, before = dict(job["limits"]), job.get("resources", {})
    for name in limits.keys() & asked.keys():
        is_below = parse_quantity(limits[name]) < parse_quantity(asked[name])
        if is_below or limits[name] == before.get(name):
            limits[name] = asked[name]
    return limits


def _pairs(texts: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise ValueError(f"write NAME=VALUE, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise ValueError(f"{name} is given two values")
    return pairs


def _quantity(text: str) -> str:
    parse_quantity(text)
    return text


def _memory(text: str) -> str:
    number = text.strip().removesuffix("m")
    if 0 < parse_quantity(text) < _LEAST_MEMORY and not number[-1].isalpha():
        raise ValueError(
            f"{text} would be {parse_quantity(text)} bytes; write {number}Mi or {number}Gi"
        )
    return text


def _duration(text: str) -> str:
    """Also reads Slurm's `H:MM:SS` and `D-H[:MM[:SS]]`."""
    if match := re.fullmatch(r"(\d+):([0-5]?\d)", text):
        first, second = map(int, match.groups())
        raise ValueError(f"{text!r} is ambiguous; write {first}m{second}s or {first}h{second}m")
    match = re.fullmatch(r"(?:(\d+)-)?(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?", text)
    if match is None or text.isdecimal():
        return text
    return "".join(n + unit for n, unit in zip(match.groups(), "dhms", strict=True) if n)


def _not_empty(text: str) -> str:
    # Most likely a variable was not set, and the job would take it as a field left out.
    if not text:
        raise ValueError("is empty")
    return text


def _dependencies(when: str) -> Callable[[list[str]], list[dict[str, str]]]:
    return lambda ids: [{"id": parent_id, "when": when} for parent_id in ids]


def _start_time(text: str) -> str:
    return read_time("--not-before", text, is_ahead=True).isoformat()


def _rows(names: list[str]) -> list[dict[str, str]]:
    from klamm.files.rows import read_rows

    if len(names) > 1:
        raise ValueError("takes one table; join them, or submit a job for each")
    return read_rows(names[0])


_READERS: dict[str, Callable[[Any], Any]] = {
    "--cpu": _quantity,
    "--memory": _memory,
    "--memory-after-oom": _memory,
    "--env": _pairs,
    "--label": _pairs,
    "--timeout": _duration,
    "--stall-timeout": _duration,
    "--active-deadline": _duration,
    "--image": _not_empty,
    "--working-dir": _not_empty,
    "--after": list,
    "--after-any": _dependencies("finished"),
    "--after-failure": _dependencies("failed"),
    "--after-index": _dependencies("index"),
    "--not-before": _start_time,
    "--each": _rows,
}
