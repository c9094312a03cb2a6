"""Outcomes that a test gives jobs in place of running them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Outcome:
    """How one attempt goes."""

    exit_code: int = 0
    seconds: float = 0
    """How long it takes. With `math.inf` it runs until it is stopped."""
    output: str = ""
    result: str | None = None
    """What it leaves in `$KLAMM_RESULT_FILE`."""

    def __post_init__(self) -> None:
        if not 0 <= self.exit_code <= 255:
            raise ValueError(f"exit_code must be from 0 to 255, not {self.exit_code}")
        if not self.seconds >= 0:
            raise ValueError(f"seconds must be at least 0, not {self.seconds}")


@dataclass(frozen=True)
class Script:
    pattern: str
    """Of job ids, as in a shell."""
    index: int | None
    outcomes: Sequence[Outcome]
    """One for each attempt. The last one repeats."""


def outcome_of(scripts: Sequence[Script], job_id: str, index: int, number: int) -> Outcome | None:
    """By the latest script that matches."""
    for script in reversed(scripts):
        if fnmatchcase(job_id, script.pattern) and script.index in (None, index):
            return script.outcomes[min(number, len(script.outcomes)) - 1]
    return None
