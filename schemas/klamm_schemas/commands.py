"""What producers write to the `commands` topic."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import PlainValidator, SerializeAsAny, model_validator

from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.job import Job
from klamm_schemas.queue import Queue
from klamm_schemas.reading import read_job
from klamm_schemas.values import Count, Integer, Name, ShortText

Verb = Literal["cancel", "delete", "suspend", "resume", "retry"]
NodeVerb = Literal["cordon", "uncordon", "drain"]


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
    """Cancel, delete, suspend or resume a job, or run its follow-ups now."""

    type: Verb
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
    queue: Queue


class ControlNode(_Command):
    """Keep new attempts off a node, let them back on, or also move its running ones away."""

    type: NodeVerb
    node: Name
    pool: Name = "default"


Command = SubmitJob | ControlJob | UpdateJob | ApplyQueue | ControlNode

_BY_TYPE: dict[str, type[Command]] = {
    "submit": SubmitJob,
    "update": UpdateJob,
    "apply_queue": ApplyQueue,
    **dict.fromkeys(get_args(Verb), ControlJob),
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
    return command.queue.name if isinstance(command, ApplyQueue) else command.id
