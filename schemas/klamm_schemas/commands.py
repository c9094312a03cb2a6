"""What producers write to the `commands` topic."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import BeforeValidator, PlainValidator, SerializeAsAny, model_validator

from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.job import Job
from klamm_schemas.queue import Alias, Cohort, Definition, Flavor, Kind, Queue
from klamm_schemas.reading import from_kueue, read_job
from klamm_schemas.values import Count, Integer, Name, ShortText

Verb = Literal["cancel", "delete", "suspend", "resume", "retry"]
NodeVerb = Literal["cordon", "uncordon", "drain"]
Deletion = Literal["delete_queue", "delete_cohort", "delete_flavor", "delete_alias"]


class _Command(Form):
    version: Literal[1, "1"] = 1
    request_id: ShortText | None = None
    """Echoed by the command's result event."""


class SubmitJob(_Command):
    """Run a job, unless one with its id exists."""

    type: Literal["submit"]
    job: Annotated[SerializeAsAny[Job], PlainValidator(read_job, Job | dict[str, Any])]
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


class DeleteDefinition(_Command):
    """Delete a queue, a cohort, a flavor or an alias."""

    type: Deletion
    name: Name


class ControlNode(_Command):
    """Keep new attempts off a node, let them back on, or also move its running ones away."""

    type: NodeVerb
    node: Name
    pool: Name = "default"


Apply = ApplyQueue | ApplyCohort | ApplyFlavor | ApplyAlias
Command = SubmitJob | ControlJob | UpdateJob | Apply | DeleteDefinition | ControlNode

_BY_TYPE: dict[str, type[Command]] = {
    "submit": SubmitJob,
    "update": UpdateJob,
    "apply_queue": ApplyQueue,
    "apply_cohort": ApplyCohort,
    "apply_flavor": ApplyFlavor,
    "apply_alias": ApplyAlias,
    **dict.fromkeys(get_args(Deletion), DeleteDefinition),
    **dict.fromkeys((*get_args(Verb), "explain"), ControlJob),
    **dict.fromkeys(get_args(NodeVerb), ControlNode),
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
        return command.node
    if isinstance(command, DeleteDefinition):
        return command.name
    return definition_of(command).name if isinstance(command, Apply) else command.id


def kind_of(command: Apply | DeleteDefinition) -> Kind:
    return cast(Kind, command.type.partition("_")[2])


def definition_of(command: Apply) -> Definition:
    return cast(Definition, getattr(command, kind_of(command)))


def applying(definitions: Iterable[Definition]) -> list[dict[str, Any]]:
    """The commands that apply them, in an order that has no queue change its root midway."""
    ordered = sorted(definitions, key=lambda d: get_args(Kind).index(d.type))
    return [{"type": f"apply_{d.type}", d.type: d.model_dump(mode="json")} for d in ordered]
