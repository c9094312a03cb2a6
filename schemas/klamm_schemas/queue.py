"""A queue, as users write it."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from klamm_schemas.forms import Form, refuse
from klamm_schemas.job import NOT_SUPPORTED
from klamm_schemas.limits import MAX_RESOURCES
from klamm_schemas.values import (
    Count,
    Duration,
    Integer,
    Name,
    Quantity,
    ResourceName,
    unalias_gpu,
)


class Quota(Form):
    """A queue's share of one resource."""

    nominal: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lending_limit is not None and self.lending_limit > self.nominal:
            refuse("is more than the nominal quota", "lending_limit")
        return self


class BorrowWithinCohort(Form):
    policy: Literal["never", "lower_priority"] = "never"
    max_priority_threshold: Integer | None = None


class Preemption(Form):
    within_queue: Literal["never", "lower_priority", "lower_or_newer_equal_priority"] = "never"
    reclaim_within_cohort: Literal["never", "lower_priority", "any"] = "never"
    borrow_within_cohort: BorrowWithinCohort = Field(default_factory=BorrowWithinCohort)
    for_fair_share: bool = False


class Queue(Form):
    """Where jobs wait for quota. Applying a queue replaces its whole definition."""

    name: Name
    cohort: Name | None = None
    pool: Name = "default"
    """The nodes that its jobs run on."""
    quota: Annotated[dict[ResourceName, Quota], AfterValidator(unalias_gpu)] = Field(
        default_factory=dict, max_length=MAX_RESOURCES
    )
    """A resource that is not listed is not limited."""
    strategy: Literal["best_effort_fifo", "strict_fifo"] = "best_effort_fifo"
    """Whether a job may pass an earlier one that does not fit."""
    weight: float = Field(default=1, ge=0, allow_inf_nan=False)
    preemption: Preemption = Field(default_factory=Preemption)
    min_runtime: Duration = timedelta(0)
    max_running_jobs: Count | None = None
    max_queued_jobs: Count | None = None
    max_priority: Integer | None = None

    @property
    def root(self) -> str:
        """Names the queues that one admission partition must serve together."""
        return f"cohort/{self.cohort}" if self.cohort else f"queue/{self.name}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weight != 1:
            refuse(NOT_SUPPORTED, "weight")
        if self.preemption.model_dump() != Preemption().model_dump():
            refuse(NOT_SUPPORTED, "preemption")
        for field in ("max_running_jobs", "max_queued_jobs", "max_priority"):
            if getattr(self, field) is not None:
                refuse(NOT_SUPPORTED, field)
        return self
