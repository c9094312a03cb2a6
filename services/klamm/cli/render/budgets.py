"""What is left of a budget, in words."""

from klamm.cli.render.usage import hours_unit, resource_hours
from klamm_schemas.status import BudgetUse


def budget_left(use: BudgetUse) -> str:
    left, hours = (resource_hours(use.resource, each) for each in (use.left_hours, use.hours))
    day, _, _ = use.renews_at.partition("T")
    return f"{left} of {hours} {hours_unit(use.resource)} left, and renews on {day}"
