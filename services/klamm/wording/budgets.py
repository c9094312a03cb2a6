"""What is left of a budget, in words."""

from klamm.wording.hours import hours_figure, hours_unit
from klamm_schemas.status import BudgetUse


def budget_left(use: BudgetUse) -> str:
    left, hours = (hours_figure(use.resource, each) or "0" for each in (use.left_hours, use.hours))
    day, _, _ = use.renews_at.partition("T")
    return f"{left} of {hours} {hours_unit(use.resource)} left, and renews on {day}"
