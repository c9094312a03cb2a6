"""What `klamm simulate` plays."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from klamm_schemas.commands import ApplySchedule, Command, SubmitJob, read_command
from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.limits import MAX_RESULT_BYTES
from klamm_schemas.taints import TaintList
from klamm_schemas.values import Count, Duration, Integer, Labels, Name, Quantity, Resources, Text

RunKey = Literal["*"] | Count


class NodeGroup(Form):
    """Nodes that are alike, named `<name>-0`, `<name>-1` and so on."""

    name: Name
    count: Annotated[Count, Field(le=100_000)] = 1
    numbered: bool = True
    """If not, the one node has just the name."""
    pool: Name = "default"
    resources: Resources
    labels: Labels = Field(default_factory=dict)
    taints: TaintList = Field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}-{n}" if self.numbered else self.name for n in range(self.count)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.count > 1 and not self.numbered:
            refuse("must be true for more than one node", "numbered")
        return self


class ScriptedRun(Form):
    """How one attempt goes."""

    exit_code: Integer = 0
    duration: Duration | None = None
    memory: Quantity | None = None
    """Its peak. If that is above the job's limit, it runs out of memory at its end."""
    result: Annotated[Text, Field(max_length=MAX_RESULT_BYTES)] | None = None
    """What it writes to `$KLAMM_RESULT_FILE`."""
    silent: bool = False
    """It has no output and no progress, so a `stall_timeout` stops it."""


class Step(Form):
    """A command, or a node that is cut off."""

    at: Duration = timedelta(0)
    command: Annotated[Command, PlainValidator(read_command, Command)] | None = None
    duration: Duration = timedelta(seconds=1)
    """Of each attempt of the submitted job, or of the jobs of the applied schedule."""
    memory: Quantity | None = None
    """The peak of each attempt of the submitted job."""
    runs: dict[RunKey, list[ScriptedRun]] = Field(default_factory=dict)
    """For an index, attempt by attempt; under `*`, for all as they start. The rest exit 0."""
    disconnect: Name | None = None
    outage: Duration | None = Field(default=None, alias="for")
    """How long the node stays cut off. Default: for good."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.command is None) == (self.disconnect is None):
            refuse("a step needs either a command or a disconnect")
        if self.outage is not None and self.disconnect is None:
            refuse("belongs to a disconnect", "for")
        count = self.command.job.index_count if isinstance(self.command, SubmitJob) else 0
        if isinstance(self.command, ApplySchedule):
            count = max(job.index_count for job in self.command.schedule.templates)
        for index in self.runs:
            if not count or (index != "*" and index >= count):
                refuse("is not an index of a job that this step submits", "runs", str(index))
        return self


class Scenario(Form):
    """Nodes, and what happens to them when. The clock starts at 2026-01-01T00:00:00Z."""

    nodes: list[NodeGroup] = Field(default_factory=list)
    until: Duration | None = None
    """Default: until nothing is left to happen."""
    steps: list[Step]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names: set[str] = set()
        for position, group in enumerate(self.nodes):
            if names.intersection(group.names):
                refuse("is used by an earlier group of nodes", "nodes", position, "name")
            names.update(group.names)
        for position, step in enumerate(self.steps):
            if step.disconnect is not None and step.disconnect not in names:
                hint = suggestion(step.disconnect, names)
                refuse(f"there is no node {step.disconnect}{hint}", "steps", position, "disconnect")
        return self
