"""Quota that is kept for jobs which others are passing. It is not stored."""

from dataclasses import dataclass, field
from typing import NamedTuple

from klamm.admission.state.accounts import QuotaUsage
from klamm.model.backfill import Forecast
from klamm.model.quota import Charge
from klamm_schemas.private.records import QuotaJob


class Reservation(NamedTuple):
    job: QuotaJob
    charge: Charge
    height: int
    """How far up the tree the job would borrow from."""
    forecast: Forecast
    usage: QuotaUsage
    """As it is expected to be once the job has started."""


@dataclass
class Reservations:
    current: list[Reservation] = field(default_factory=list)
    replan_at_ms: int = 0
    is_outdated: bool = False
    """Whether slots have been granted that they did not count on."""
