"""What queues have used: as the scheduler meters it, and as accounting keeps it."""

from typing import Literal

from msgspec import Struct, field

METER_KEY = "~meter/"
USER_METER_KEY = "~user-meter/"


class Meter(Struct, kw_only=True):
    """In `placements`, under `~meter/<pool>/<queue>`, while it has hours that are not closed.

    Each user's part of it has one too, under `~user-meter/<pool>/<queue>/<user>`.
    """

    version: Literal[1] = 1
    pool: str
    queue: str
    user: str | None = None
    revision: int = 0
    until_ms: int
    """The hours count the attempts that run up to this time."""
    open_from_ms: int
    """The hours before this time are closed, and change no more."""
    hours: dict[int, dict[str, int]] = field(default_factory=dict)
    """By the hour's start and by resource: thousandths times milliseconds."""


class Reading(Struct, frozen=True, kw_only=True):
    """All that was used in an hour so far. Of two for one hour, the higher revision counts.

    In `usage-by-hour`, under `<day>/<queue>/<pool>/<hour of the day>`.
    """

    version: Literal[1] = 1
    revision: int
    resource_seconds: dict[str, float]
    by_user: dict[str, dict[str, float]] = field(default_factory=dict)
    """The parts of that which are of jobs with a user."""


class HourlyUsage(Struct, frozen=True, kw_only=True):
    """In `usage`, under the queue's name."""

    version: Literal[1] = 1
    queue: str
    pool: str
    hour: str
    """The instant at which it starts."""
    reading: Reading
