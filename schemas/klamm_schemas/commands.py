"""What producers write to the `commands` topic."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import BeforeValidator, Field, PlainValidator, SerializeAsAny, model_validator

from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.queue import (
    Alias,
    Cohort,
    Definition,
    Flavor,
    Kind,
    NodeTopology,
    PriorityClass,
    Queue,
)
from klamm_schemas.reading import AnyJob, from_kueue
from klamm_schemas.schedule import Schedule, read_schedule
from klamm_schemas.values import Count, Instant, Integer, Labels, Name, ShortText

Verb = Literal["cancel", "delete", "suspend", "resume", "retry"]
NodeVerb = Literal["cordon", "uncordon", "drain"]
Deletion = Literal[
    "delete_queue",
    "delete_cohort",
    "delete_flavor",
    "delete_alias",
    "delete_priority_class",
    "delete_topology",
]
ScheduleVerb = Literal["delete", "pause", "resume", "trigger"]


class _Command(Form):
    version: Literal[1, "1"] = 1
    request_id: ShortText | None = None
    """Echoed by the command's result event."""


class SubmitJob(_Command):
    """Run a job, unless one with its id exists."""

    type: Literal["submit"]
    job: AnyJob
    """A job, or a Kubernetes Job manifest."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.job.id is None:
            refuse("is required, since it is the deduplication key", "job", "id")
        return self


class ControlJob(_Command):
    """Cancel, delete, suspend or resume a job, run its follow-ups now, or ask why it waits."""

    type: Verb | Literal["explain"]
    id: Name
    uid: ShortText | None = None
    """Limits the command to this incarnation of the job."""


class UpdateJob(_Command):
    """Change a job that has not finished."""

    type: Literal["update"]
    id: Name
    uid: ShortText | None = None
    queue: Name | None = None
    priority: Integer | None = None
    parallelism: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.queue, self.priority, self.parallelism) == (None, None, None):
            refuse("an update needs a queue, a priority or a parallelism")
        return self


class ApplyQueue(_Command):
    """Create a queue, or replace its definition."""

    type: Literal["apply_queue"]
    queue: Annotated[Queue, BeforeValidator(from_kueue)]


class ApplyCohort(_Command):
    """Define a cohort, or replace its definition."""

    type: Literal["apply_cohort"]
    cohort: Annotated[Cohort, BeforeValidator(from_kueue)]


class ApplyFlavor(_Command):
    """Create a flavor, or replace its definition."""

    type: Literal["apply_flavor"]
    flavor: Annotated[Flavor, BeforeValidator(from_kueue)]


class ApplyAlias(_Command):
    """Create an alias, or point it at another queue."""

    type: Literal["apply_alias"]
    alias: Annotated[Alias, BeforeValidator(from_kueue)]


class ApplyPriorityClass(_Command):
    """Create a priority class, or change its value."""

    type: Literal["apply_priority_class"]
    priority_class: Annotated[PriorityClass, BeforeValidator(from_kueue)]


class ApplyTopology(_Command):
    """Create a topology, or replace its levels."""

    type: Literal["apply_topology"]
    topology: Annotated[NodeTopology, BeforeValidator(from_kueue)]


class DeleteDefinition(_Command):
    """Delete a queue or another definition."""

    type: Deletion
    name: Name


class ControlNode(_Command):
    """Keep new attempts off a node, let them back on, or also move its running ones away."""

    type: NodeVerb
    node: Name | None = None
    labels: Labels = Field(default_factory=dict)
    """Instead of `node`: every node of the pool that has all of these labels now."""
    pool: Name = "default"
    at: Instant | None = None
    """For `drain`: until then the node takes only attempts that are sure to end in time."""
    reason: ShortText | None = None
    """For `cordon` and `drain`. It is shown with the node."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.node is None and not self.labels:
            refuse("is required, unless labels are given", "node")
        if self.node is not None and self.labels:
            refuse("is instead of node", "labels")
        if self.at is not None and self.type != "drain":
            refuse("is only for drain", "at")
        if self.reason is not None and self.type == "uncordon":
            refuse("is only for cordon and drain", "reason")
        return self


class ApplySchedule(_Command):
    """Create a schedule, or replace its definition."""

    type: Literal["apply_schedule"]
    schedule: Annotated[
        SerializeAsAny[Schedule], PlainValidator(read_schedule, Schedule | dict[str, Any])
    ]
    """A schedule, or a Kubernetes CronJob manifest."""
    uid: ShortText | None = None
    """Limits the command to this incarnation of the schedule, or to a new one if it is empty."""


class ControlSchedule(_Command):
    """Delete, pause or resume a schedule, or start a run of it now."""

    type: Literal["delete_schedule", "pause_schedule", "resume_schedule", "trigger_schedule"]
    name: Name
    uid: ShortText | None = None
    """Limits the command to this incarnation of the schedule."""


Apply = ApplyQueue | ApplyCohort | ApplyFlavor | ApplyAlias | ApplyPriorityClass | ApplyTopology
ScheduleCommand = ApplySchedule | ControlSchedule
Command = (
    SubmitJob | ControlJob | UpdateJob | Apply | DeleteDefinition | ControlNode | ScheduleCommand
)

_BY_TYPE: dict[str, type[Command]] = {
    "submit": SubmitJob,
    "update": UpdateJob,
    "apply_queue": ApplyQueue,
    "apply_cohort": ApplyCohort,
    "apply_flavor": ApplyFlavor,
    "apply_alias": ApplyAlias,
    "apply_priority_class": ApplyPriorityClass,
    "apply_topology": ApplyTopology,
    **dict.fromkeys(get_args(Deletion), DeleteDefinition),
    **dict.fromkeys((*get_args(Verb), "explain"), ControlJob),
    **dict.fromkeys(get_args(NodeVerb), ControlNode),
    "apply_schedule": ApplySchedule,
    **{f"{verb}_schedule": ControlSchedule for verb in get_args(ScheduleVerb)},
}


def read_command(data: Any) -> Command:
    """Raises `ValidationError`. Picks the form by hand, so that errors name plain fields."""
    if isinstance(data, Command):
        return data
    if not isinstance(data, dict):
        refuse('a command must be an object with a "type"')
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in _BY_TYPE:
        hint = suggestion(kind, _BY_TYPE) if isinstance(kind, str) else ""
        refuse(f"must be one of {', '.join(_BY_TYPE)}{hint}", "type")
    return _BY_TYPE[kind].model_validate(data)


def key_of(command: Command) -> str:
    """The Kafka key that keeps a command in order with others for its subject."""
    if isinstance(command, SubmitJob):
        return command.job.id or ""
    if isinstance(command, ControlNode):
        return command.node or command.pool
    if isinstance(command, DeleteDefinition | ControlSchedule):
        return command.name
    if isinstance(command, ApplySchedule):
        return command.schedule.name
    return definition_of(command).name if isinstance(command, Apply) else command.id


def kind_of(command: Apply | DeleteDefinition) -> Kind:
    return cast(Kind, command.type.partition("_")[2])


def definition_of(command: Apply) -> Definition:
    return cast(Definition, getattr(command, kind_of(command)))


def applying(definitions: Iterable[Definition]) -> list[dict[str, Any]]:
    """The commands that apply them, in an order that has no queue change its root midway."""
    ordered = sorted(definitions, key=lambda d: get_args(Kind).index(d.type))
    return [{"type": f"apply_{d.type}", d.type: d.model_dump(mode="json")} for d in ordered]


def scheduling(schedules: Iterable[Schedule]) -> list[dict[str, Any]]:
    """The commands that apply them."""
    written = (schedule.model_dump(mode="json", exclude_unset=True) for schedule in schedules)
    return [{"type": "apply_schedule", "schedule": schedule} for schedule in written]
