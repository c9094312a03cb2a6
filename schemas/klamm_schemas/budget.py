"""A queue's budget, as users write it."""

from typing import Annotated, Literal

from pydantic import Field

from klamm_schemas.forms import Form
from klamm_schemas.limits import MAX_RESOURCES
from klamm_schemas.values import Resources

Period = Literal["day", "week", "month"]


class Budget(Form):
    """The resource-hours that a queue's attempts may hold on nodes."""

    hours: Annotated[Resources, Field(min_length=1, max_length=MAX_RESOURCES)]
    """By resource, in its own unit. So `memory: 100Gi` is 100 GiB-hours, and `pods` counts
    attempts."""
    per: Period
    """It renews at midnight in UTC: each day, on Mondays, or on the first of the month."""
