"""Queues, and the cohorts, flavors and aliases around them, as users write them."""

import math
from collections import Counter
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from klamm_schemas.budget import Budget
from klamm_schemas.durations import format_duration, to_ms
from klamm_schemas.forms import Form, passing_over_unknown_fields, refuse
from klamm_schemas.limits import MAX_FLAVOR_CHOICES, MAX_RESOURCES
from klamm_schemas.taints import TaintList, TolerationList
from klamm_schemas.topology import Levels
from klamm_schemas.values import (
    Count,
    Duration,
    Integer,
    Labels,
    Name,
    Quantity,
    ResourceName,
    Resources,
    check_gpus,
    unalias_gpu,
)

Kind = Literal["priority_class", "topology", "flavor", "cohort", "queue", "alias"]
"""In the order in which they are best applied."""

Weight = Annotated[float, Field(ge=0, le=1e15, allow_inf_nan=False)]


class Quota(Form):
    """A share of one resource. A limit that is left out is no limit."""

    nominal: Quantity
    """The amount that is its own."""
    borrowing_limit: Quantity | None = None
    """The most that it may use beyond `nominal`. It needs a cohort. Default: no limit."""
    lending_limit: Quantity | None = None
    """The most of `nominal` that others may borrow. It needs a cohort. Default: no limit."""

    @model_validator(mode="before")
    @classmethod
    def _check_form(cls, data: object) -> object:
        if isinstance(data, str | int | float):
            refuse(f"must be a mapping; write {{nominal: {data}}}")
        return data


Quotas = Annotated[
    dict[ResourceName, Quota], AfterValidator(unalias_gpu), Field(max_length=MAX_RESOURCES)
]


class FlavorQuota(Form):
    """The quota on one flavor. Flavors that list the same resources are alternatives."""

    name: Name
    """The flavor. A queue that lists an unknown flavor is on hold."""
    quota: Annotated[Quotas, Field(min_length=1)]
    """The quota of each resource on that flavor."""


class _Stored(Form):
    """A definition. Each partition that learns of one stores it again.

    An instance that left out the fields it does not know would lose them for good, so a definition
    that came with such fields is stored exactly as it came.
    """

    _newer_record: dict[str, Any] | None = PrivateAttr(default=None)

    @classmethod
    def from_record(cls, data: dict[str, Any]) -> Self:
        """Reads what Klamm stored or sent. Unlike a user's input, it may have unknown fields."""
        with passing_over_unknown_fields() as unknown:
            definition = cls.model_validate(data)
        if unknown:
            definition._newer_record = data
        return definition

    def as_record(self) -> dict[str, Any]:
        newer = self._newer_record
        # A changed copy still carries the record of its original.
        if newer is not None and self.from_record(newer) == self:
            return newer
        return self.model_dump(mode="json")


class _Owner(_Stored):
    name: Name
    """Its name, which is unique in the cluster."""
    quota: Quotas = Field(default_factory=dict)
    """The quota of each resource. `pods` counts attempts. A resource that a queue lists neither
    here nor in a flavor is not limited."""
    flavors: list[FlavorQuota] = Field(default_factory=list, max_length=MAX_FLAVOR_CHOICES)
    """Quota on kinds of nodes. A job gets the first flavor that fits."""

    def quotas(self) -> dict[tuple[str, str], Quota]:
        """By flavor and resource. The flavor of `quota` is the empty name."""
        listed = [("", self.quota), *((flavor.name, flavor.quota) for flavor in self.flavors)]
        return {(name, r): share for name, quota in listed for r, share in quota.items()}

    def _check_quotas(self, *, has_parent: bool, parent_field: str) -> None:
        names = [flavor.name for flavor in self.flavors]
        groups = Counter([frozenset(self.quota)])
        for position, flavor in enumerate(self.flavors):
            if flavor.name in names[:position]:
                refuse(f"{flavor.name} is listed twice", "flavors", position, "name")
            group = frozenset(flavor.quota)
            for resource in sorted(group & self.quota.keys()):
                refuse("is also in quota", "flavors", position, "quota", resource)
            if any(other != group and other & group for other in groups):
                cause = "must list the same resources as an earlier flavor, or none of them"
                refuse(cause, "flavors", position, "quota")
            groups[group] += 1
        if math.prod(groups.values()) > MAX_FLAVOR_CHOICES:
            refuse(f"can be combined in more than {MAX_FLAVOR_CHOICES} ways", "flavors")
        for (name, resource), share in self.quotas().items():
            path = ("flavors", names.index(name), "quota") if name else ("quota",)
            for limit in ("borrowing_limit", "lending_limit"):
                if getattr(share, limit) is not None and not has_parent:
                    refuse(f"means nothing without a {parent_field}", *path, resource, limit)
            if isinstance(self, Queue) and (share.lending_limit or 0) > share.nominal:
                refuse("is more than the nominal quota", *path, resource, "lending_limit")


class BorrowWithinCohort(Form):
    """Whether a job may preempt in other queues although it ends up borrowing."""

    policy: Literal["never", "lower_priority"] = "never"
    """With `lower_priority`, it may preempt jobs of lower priority."""
    max_priority_threshold: Integer | None = None
    """Victims above this priority are spared."""

    def allows(self, priority: int, victims_priority: int) -> bool:
        threshold = self.max_priority_threshold
        is_shielded = threshold is not None and victims_priority > threshold
        return self.policy != "never" and victims_priority < priority and not is_shielded


class Preemption(Form):
    """Whom the queue's jobs may preempt."""

    within_queue: Literal["never", "lower_priority", "lower_or_newer_equal_priority"] = "never"
    """Which jobs of its own queue a job may preempt."""
    reclaim_within_cohort: Literal["never", "lower_priority", "any"] = "never"
    """Which jobs of borrowing queues a job may preempt, to get its queue's nominal quota back."""
    borrow_within_cohort: BorrowWithinCohort = Field(default_factory=BorrowWithinCohort)
    """Lets a job preempt in other queues although it ends up borrowing. It needs
    `reclaim_within_cohort`."""
    for_fair_share: bool = False
    """Whether a job may take nodes from queues that are above their fair share."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.borrow_within_cohort.policy != "never" and self.reclaim_within_cohort == "never":
            refuse("needs reclaim_within_cohort", "borrow_within_cohort")
        return self


class JobDefaults(Form):
    """What a job gets that does not set these itself, when it is accepted."""

    timeout: Duration | None = None
    """The job's `timeout`."""
    resources: Resources = Field(default_factory=dict, max_length=MAX_RESOURCES)
    """Each of these that the job's `resources` do not name."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_positive(self.timeout, "timeout")
        check_gpus(self.resources)
        return self


def _check_positive(duration: timedelta | None, field: str) -> None:
    if duration is not None and not duration:
        refuse("must be more than 0, or be left out", field)


class Queue(_Owner):
    """Where jobs wait for quota. Applying a queue replaces its whole definition."""

    type: Literal["queue"] = "queue"
    """The kind of definition."""
    cohort: Name | None = None
    """The queues of one cohort lend each other the quota that they do not use."""
    pool: Name = "default"
    """The pool of nodes that its jobs run on, unless their flavor names another."""
    strategy: Literal["best_effort_fifo", "strict_fifo"] = "best_effort_fifo"
    """Under `strict_fifo`, no job passes an earlier one that does not fit."""
    when_can_borrow: Literal["borrow", "try_next_flavor"] = "borrow"
    """What a job does if it fits a flavor only by borrowing."""
    when_can_preempt: Literal["preempt", "try_next_flavor"] = "try_next_flavor"
    """What a job does if it fits a flavor only by preempting."""
    weight: Weight = 1
    """The weight of its fair share of a pool. With 0 it gets only what no other queue wants."""
    half_life: Duration | None = None
    """Its past use counts toward its share, and fades by half in this time. Default: only its
    present use counts."""
    preemption: Preemption = Field(default_factory=Preemption)
    """Whom its jobs may preempt. Default: nobody."""
    min_runtime: Duration = timedelta(0)
    """How long its attempts run before they can be preempted."""
    max_running_jobs: Count | None = None
    """The most jobs that have slots. A job does not preempt for a place among them."""
    max_running_jobs_per_user: Count | None = None
    """The same for the jobs of each user. Jobs that have no user count as those of one."""
    max_queued_jobs: Count | None = None
    """The most jobs that wait for their first slot. A new one beyond it fails as `QueueFull`. Jobs
    that wait only for nodes do not count, so set a quota or `max_running_jobs` too."""
    max_priority: Integer | None = None
    """A submit or an update with a higher priority is rejected. Jobs that were accepted earlier are
    held to it."""
    max_timeout: Duration | None = None
    """A submit with a longer `timeout` is rejected. A job that has none gets this one."""
    defaults: JobDefaults = Field(default_factory=JobDefaults)
    """What its jobs get unless they say otherwise. Default: nothing."""
    budget: Budget | None = None
    """Once the hours of a resource are spent, jobs that need it wait as `BudgetSpent`."""
    namespaces: Annotated[list[Name], Field(min_length=1)] | None = None
    """Jobs of other namespaces wait as `NamespaceNotAllowed`. A job that names none is in
    `default`. Default: all."""
    private: bool = False
    """Whether only admins and the tokens of this queue see its jobs, events and logs."""
    stop_policy: Literal["none", "hold", "hold_and_drain"] = "none"
    """`hold` grants nothing and lends nothing. `hold_and_drain` also preempts its jobs."""

    @property
    def has_limits(self) -> bool:
        """Whether a job may have to wait for slots, even while the queue is not on hold."""
        places = (self.max_running_jobs, self.max_running_jobs_per_user)
        return bool(self.quota or self.flavors or self.budget) or places != (None, None)

    def too_high(self, priority: int) -> str | None:
        """Why the queue refuses a job of this priority."""
        if self.max_priority is None or priority <= self.max_priority:
            return None
        return f"priority {priority} is above queue {self.name}'s max_priority {self.max_priority}"

    def too_long(self, timeout_ms: int | None) -> str | None:
        """Why the queue refuses a job with this timeout."""
        if self.max_timeout is None or timeout_ms is None or timeout_ms <= to_ms(self.max_timeout):
            return None
        timeout, limit = timedelta(milliseconds=timeout_ms), self.max_timeout
        return (
            f"timeout {format_duration(timeout)} is above "
            f"queue {self.name}'s max_timeout {format_duration(limit)}"
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_quotas(has_parent=self.cohort is not None, parent_field="cohort")
        _check_positive(self.half_life, "half_life")
        _check_positive(self.max_timeout, "max_timeout")
        if self.defaults.timeout and self.too_long(to_ms(self.defaults.timeout)):
            refuse("is longer than max_timeout", "defaults", "timeout")
        return self


class Cohort(_Owner):
    """Needs a definition only to have a parent, a weight, or quota of its own."""

    type: Literal["cohort"] = "cohort"
    """The kind of definition. A file must give it."""
    parent: Name | None = None
    """The cohort that this one belongs to."""
    weight: Weight | None = None
    """The weight of its fair share among its siblings. Once a cohort of a tree has one, the tree's
    shares are divided level by level, and its other cohorts weigh 1."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.parent == self.name:
            refuse("a cohort cannot be its own parent", "parent")
        self._check_quotas(has_parent=self.parent is not None, parent_field="parent")
        return self


class Flavor(_Stored):
    """A kind of node that has quota of its own."""

    type: Literal["flavor"] = "flavor"
    """The kind of definition. A file must give it."""
    name: Name
    """The name by which queues list it."""
    pool: Name | None = None
    """The pool that its jobs run on. Default: the queue's."""
    node_labels: Labels = Field(default_factory=dict)
    """These are added to the job's node selector. A job that selects other values skips the
    flavor."""
    node_taints: TaintList = Field(default_factory=list)
    """A job that does not tolerate these skips the flavor."""
    tolerations: TolerationList = Field(default_factory=list)
    """These are added to the job's tolerations."""
    topology: Name | None = None
    """A gang whose levels are all among this topology's is placed by the whole of it."""


class Alias(_Stored):
    """Another name for a queue. A job in a namespace looks for `<namespace>.<name>` first."""

    type: Literal["alias"] = "alias"
    """The kind of definition. A file must give it."""
    name: Name
    """What a job gives as its `queue`."""
    queue: Name
    """The queue that such a job goes to."""


class PriorityClass(_Stored):
    """A name for a priority. A job keeps the value that the class had when the job found it."""

    type: Literal["priority_class"] = "priority_class"
    """The kind of definition. A file must give it."""
    name: Name
    """What a job gives as its `priority_class`."""
    value: Integer
    """The priority of such a job."""


class NodeTopology(_Stored):
    """How the nodes of a flavor are arranged, so that a gang need name only one level."""

    type: Literal["topology"] = "topology"
    """The kind of definition. A file must give it."""
    name: Name
    """What a flavor gives as its `topology`."""
    levels: Levels
    """Node labels, the widest first."""


Definition = Queue | Cohort | Flavor | Alias | PriorityClass | NodeTopology

FORMS: dict[str, type[Definition]] = {
    "flavor": Flavor,
    "cohort": Cohort,
    "queue": Queue,
    "alias": Alias,
    "priority_class": PriorityClass,
    "topology": NodeTopology,
}
