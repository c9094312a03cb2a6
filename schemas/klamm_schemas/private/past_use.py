"""What a queue with a budget or a half-life has held on nodes.

The scheduler counts it in the transactions that change the placements, so no crash can lose an
attempt or count one twice. Amounts are in thousandths of a resource, times milliseconds.
"""

from typing import Literal

from msgspec import Struct, field

from klamm_schemas.private.extras import ExtraMessage

PAST_USE_KEY = "~past-use/"
BUDGET_KEY = "~budget/"


class PastUseRecord(Struct, kw_only=True):
    """In `placements`, under `~past-use/<pool>/<queue>`."""

    version: Literal[1] = 1
    pool: str
    queue: str
    since_ms: int
    """When the first queue of the pool began to be counted."""
    until_ms: int
    days: dict[int, dict[str, int]] = field(default_factory=dict)
    """With a budget: by the start of each day of the last month, and by resource."""
    faded: dict[str, float] = field(default_factory=dict)
    """With a half-life: by resource, each moment counting as much as is left of it."""
    told_root: str | None = None
    """Whose partition of admission has its `Spending`."""


class Spending(ExtraMessage, frozen=True, kw_only=True, tag="spending"):
    """From the scheduler to admission, whenever a queue with a budget holds more or less in a pool.

    It says all that is spent until the next, which replaces it. An empty one withdraws it.
    """

    pool: str
    queue: str
    root: str
    at_ms: int
    spent: dict[str, int] = field(default_factory=dict)
    """In the budget's period of that time."""
    held_milli: dict[str, int] = field(default_factory=dict)


class BudgetRecord(Struct, kw_only=True):
    """In `assigned-queues`, under `~budget/<queue>`."""

    version: Literal[1] = 1
    queue: str
    root: str
    spendings: dict[str, Spending] = field(default_factory=dict)
    """By pool."""
    spent: tuple[str, ...] = ()
    """The resources that its jobs were last told to have none of."""
