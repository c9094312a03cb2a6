"""A job, as users write it."""

import math
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from klamm_schemas.affinity import NodeTerm
from klamm_schemas.dependency import Dependency, DependsOn, When
from klamm_schemas.durations import format_duration, parse_duration
from klamm_schemas.expansion import ExpansionError, expand, expand_env
from klamm_schemas.forms import FieldPath, Form, refuse
from klamm_schemas.index_sets import parse_index_set
from klamm_schemas.job_files import JobFiles, leads_outside
from klamm_schemas.labels import why_too_heavy
from klamm_schemas.limits import (
    DEFAULT_PARALLELISM,
    MAX_COMMAND_BYTES,
    MAX_COMPLETIONS,
    MAX_DEPENDENCIES,
    MAX_DEPENDENT_INDEXES,
    MAX_INDEX_DEPENDENCIES,
    MAX_LIVE_ATTEMPTS,
    MAX_RESOURCES,
    MAX_ROWS,
    MAX_RULES,
    MAX_SECRETS,
    MAX_TABLE_COMMAND_BYTES,
)
from klamm_schemas.names import as_text
from klamm_schemas.pod import Pod
from klamm_schemas.selection import Selection
from klamm_schemas.taints import TolerationList
from klamm_schemas.topology import Topology
from klamm_schemas.values import (
    Count,
    Duration,
    Instant,
    Integer,
    Labels,
    Name,
    Quantity,
    Resources,
    ShortText,
    Text,
    User,
    Variable,
    check_gpus,
)

_HEARTBEAT = timedelta(seconds=1)
_GANG_DISCONNECT = timedelta(minutes=1)

LIMITABLE = ("cpu", "memory", "ephemeral-storage")

FailureAction = Literal["fail_job", "fail_index", "ignore", "count"]
CompletionMode = Literal["indexed", "non_indexed", "work_queue"]
DelayFunction = Literal["constant", "exponential", "fibonacci"]


def as_command(value: object) -> str | list[str]:
    command = [as_text(word) for word in value] if isinstance(value, list) else as_text(value)
    if not command or not (command if isinstance(command, str) else command[0]).strip():
        raise ValueError("is empty")
    return command


def _as_duration_or_never(value: object) -> timedelta | Literal["never"]:
    if isinstance(value, timedelta):
        return value
    return "never" if value == "never" else parse_duration(as_text(value))


def _by_variable(value: object) -> object:
    return {as_text(name): name for name in value} if isinstance(value, list) else value


def _id_and_when(entry: str | Dependency) -> tuple[str, When]:
    return (entry, "succeeded") if isinstance(entry, str) else (entry.id, entry.when)


CommandLine = Annotated[
    str | list[str],
    PlainValidator(as_command, json_schema_input_type=str | list[str | float | bool]),
]
DurationOrNever = Annotated[
    timedelta | Literal["never"],
    PlainValidator(_as_duration_or_never, json_schema_input_type=str | float),
    PlainSerializer(lambda v: v if v == "never" else format_duration(v), return_type=str),
]
Secrets = Annotated[
    dict[Variable, Name],
    Field(max_length=MAX_SECRETS),
    BeforeValidator(_by_variable, json_schema_input_type=dict[str, str] | list[str]),
]
ExitCodes = Annotated[list[Integer], Field(min_length=1, max_length=255)]


class FailureRule(Form):
    """What a failed attempt with one of these exit codes means."""

    action: FailureAction
    """`fail_job` and `fail_index` end the job or the index at once. `count` counts the failure
    toward the limits. `ignore` retries without counting it."""
    exit_codes: ExitCodes | None = None
    """The exit codes that match."""
    not_exit_codes: ExitCodes | None = None
    """Instead of `exit_codes`: every exit code but these matches."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.exit_codes is None) == (self.not_exit_codes is None):
            refuse("needs either exit_codes or not_exit_codes")
        if self.exit_codes and 0 in self.exit_codes:
            refuse("0 is success, so no failure can match it", "exit_codes")
        return self


class SuccessRule(Form):
    """The job succeeds once this many of these indexes have. Either may be left out."""

    succeeded_indexes: Text | None = None
    """The indexes that count, such as `0,2-4`. Default: all."""
    succeeded_count: Annotated[Count, Field(ge=1)] | None = None
    """How many of those must succeed. Default: all."""

    def check(
        self,
        completions: int,
        path: FieldPath,
        fields: tuple[str, str] = ("succeeded_indexes", "succeeded_count"),
    ) -> None:
        indexes_field, count_field = fields
        if self.succeeded_indexes is None and self.succeeded_count is None:
            refuse(f"needs {indexes_field} or {count_field}", *path)
        size = completions
        if self.succeeded_indexes is not None:
            try:
                intervals = parse_index_set(self.succeeded_indexes)
            except ValueError as error:
                refuse(str(error), *path, indexes_field)
            if intervals[-1][1] >= completions:
                refuse(f"the job has only {completions} indexes", *path, indexes_field)
            size = sum(last - first + 1 for first, last in intervals)
        if (self.succeeded_count or 0) > size:
            refuse(f"is more than the {size} indexes that count", *path, count_field)


class Reschedule(Form):
    """How long an index waits after a failed attempt."""

    delay: Duration = timedelta(seconds=10)
    """The wait before the first retry."""
    delay_function: DelayFunction = "exponential"
    """How the wait grows from one retry to the next."""
    max_delay: Duration | None = None
    """The longest wait. Default: `10m`, or `delay` if that is longer."""
    attempts: Annotated[Count, Field(le=1000)] | None = None
    """How often an index may be retried, within any `interval` if one is given."""
    interval: Duration | None = None
    """The sliding window in which `attempts` are counted."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.interval is not None and self.attempts is None:
            refuse("needs attempts", "interval")
        if self.interval is not None and not self.interval and self.attempts:
            refuse("must be more than 0; leave it out to count every retry", "interval")
        grows = self.delay_function != "constant"
        if grows and self.max_delay is not None and self.max_delay < self.delay:
            refuse(f"is shorter than the delay of {format_duration(self.delay)}", "max_delay")
        return self


class MemoryAfterOom(Form):
    """How much more memory an index asks for after it has run out."""

    factor: Annotated[float, Field(ge=1.1, le=100, allow_inf_nan=False)] = 2
    """Each retry asks for this many times the memory of the last attempt."""
    max: Quantity
    """The most that a retry asks for."""


class Job(Form):
    """A command to run once for each index."""

    id: Name | None = None
    """The deduplication key, cluster-wide. It is required on Kafka. Default: made up."""
    queue: Name = "default"
    """A queue, or an alias of one. A job waits for a queue that does not exist yet."""
    namespace: Name | None = None
    """Makes the alias `<namespace>.<queue>` the first choice."""
    labels: Labels = Field(default_factory=dict)
    """Names and values to search by. They are copied to each event."""
    user: User | None = None
    """Whose job it is. Run times are predicted from the same user's jobs. A token that is bound to
    a user sets it. It is not compared for `spec_differs`. Default: your login name from the command
    and the Python client, and otherwise none."""

    command: CommandLine | None = None
    """A list is the program and its arguments. A string runs in `sh -c`."""
    working_dir: Text | None = None
    """Where the command runs. A relative path starts from the default. Default: your folder under
    `klamm run`, a scratch folder on a cluster."""
    files: JobFiles = Field(default_factory=dict)
    """Small text files, by relative path, that are put in each attempt's working directory. One
    that starts with `#!` is executable."""
    image: Text | None = None
    """Runs the job on Docker or Kubernetes. `klamm run --ignore-image` runs the command on this
    machine instead."""
    args: list[Text] = Field(default_factory=list)
    """Instead of `command`: the arguments for the image's entry point."""
    env: dict[Variable, Text] = Field(default_factory=dict)
    """Environment variables, taken as they are."""
    templated: bool = False
    """Whether, in `env` and a list command, `$(KLAMM_...)` is expanded and `$$` is `$`."""
    secrets: Secrets = Field(default_factory=dict)
    """Variables that the executor fills from its own files: a list of names, or a mapping of
    variables to names."""
    pod: Pod | None = None
    """Additions to the job's pods. A field that changes what the job does makes it wait for a
    Kubernetes executor."""

    resources: Resources = Field(default_factory=dict, max_length=MAX_RESOURCES)
    """What each attempt needs, under any names. `gpu`, or `nvidia.com/gpu`, is whole devices or a
    fraction of one. Default: `cpu: 1`."""
    limits: Resources | None = None
    """What an attempt is held to. Default: the `cpu` and `memory` that `resources` names."""
    memory_after_oom: MemoryAfterOom | None = None
    """Retries an index that ran out of memory with more, which costs no retry. It needs `memory` in
    `resources`."""
    node_selector: Labels = Field(default_factory=dict)
    """The labels that a node must have."""
    node_affinity: list[NodeTerm] = Field(default_factory=list, max_length=MAX_RULES)
    """A node must also meet one of these."""
    tolerations: TolerationList = Field(default_factory=list)
    """The taints that a node may have."""
    priority: Integer = 0
    """A higher priority goes first, for quota and for nodes."""
    priority_class: Name | None = None
    """Its value replaces `priority`. A job waits for a class that does not exist yet."""
    preemptible: bool = True
    """Whether a queue's policy may preempt the job."""
    on_preemption: Literal["shrink", "requeue"] = "shrink"
    """With `requeue`, the preemption of one attempt stops all, and `active_deadline` stands still
    whenever the job has to wait for quota or nodes again."""

    completions: Annotated[Count, Field(le=MAX_COMPLETIONS)] | None = None
    """The number of indexes. Default: `1`."""
    matrix: dict[Variable, Annotated[list[Text], Field(min_length=1)]] | None = None
    """Instead of `completions`: one index for each combination, given to it as variables. The last
    variable changes fastest."""
    each: Annotated[list[dict[Variable, Text]], Field(max_length=MAX_ROWS)] | None = None
    """Instead of `completions` or `matrix`: one index for each row, given to it as variables."""
    indexes: Text | None = None
    """Only these indexes run, such as `0,2-4`. Default: all."""
    completion_mode: CompletionMode = "indexed"
    """The status lists indexes only if `indexed`. A `work_queue` starts nothing after a success,
    and succeeds once the rest have ended."""
    parallelism: Count | None = None
    """The most indexes in flight at once. Quota may allow fewer. Default: `1000`."""
    min_parallelism: Annotated[Count, Field(ge=1, le=MAX_LIVE_ATTEMPTS)] = 1
    """The job starts only when this many attempts can start together, and then grows."""
    gang: bool = False
    """Whether all indexes start, fail and are preempted together."""
    gang_label: ShortText | None = None
    """Keeps the gang on nodes that share one value of this label."""
    topology: Topology | None = None
    """Instead of `gang_label`: keeps the gang close together, over several levels of labels."""
    suspend: bool = False
    """Whether the job starts out suspended, and waits for `klamm resume`."""

    backoff_limit: Count | None = None
    """The failed attempts that the whole job may have."""
    backoff_limit_per_index: Count | None = None
    """The failed attempts that one index may have. With no limit of any kind it is 0, so each index
    runs once."""
    max_failed_indexes: Count | None = None
    """The failed indexes that the job may have before it stops the others."""
    failure_policy: list[FailureRule] = Field(default_factory=list, max_length=MAX_RULES)
    """Rules for exit codes. The first rule that matches decides."""
    success_policy: list[SuccessRule] = Field(default_factory=list, max_length=MAX_RULES)
    """Rules for succeeding early. The first rule that is met ends the job."""
    reschedule: Reschedule | None = None
    """The delays between retries. It needs a retry limit: its own `attempts`, or a back-off
    limit."""

    stop_after_disconnect: DurationOrNever | None = None
    """An attempt whose node is cut off for this long is stopped, and its replacement waits for
    that. It is at least 1s. Default: `never`, and `1m` for a gang."""
    stop_grace: Duration = timedelta(seconds=30)
    """The time from SIGTERM to SIGKILL."""
    timeout: Duration | None = None
    """An attempt that runs for longer fails."""
    on_timeout: Literal["fail", "requeue"] = "fail"
    """With `requeue`, an attempt that reaches its `timeout` runs again, which costs no retry. It is
    for jobs that checkpoint, and needs an `active_deadline`."""
    stall_timeout: Duration | None = None
    """An attempt that has no output and no progress for this long fails."""
    active_deadline: Duration | None = None
    """The job fails after this long, counted from its first admission and not while it is
    suspended."""
    depends_on: list[DependsOn] = Field(default_factory=list, max_length=MAX_DEPENDENCIES)
    """The jobs to wait for. A plain id stands for a job that must succeed."""
    not_before: Instant | None = None
    """The job does not start before this time, which names its zone, as in `2026-01-31T08:00Z`."""
    ttl_after_finished: DurationOrNever = timedelta(days=7)
    """A duration or `never`. That long after its end the job is deleted, and its id is free."""

    @property
    def index_count(self) -> int:
        if self.matrix:
            return math.prod(len(values) for values in self.matrix.values())
        if self.each:
            return len(self.each)
        return 1 if self.completions is None else self.completions

    @property
    def effective_parallelism(self) -> int:
        if self.gang and self.index_count:
            return self.index_count
        return DEFAULT_PARALLELISM if self.parallelism is None else self.parallelism

    @property
    def disconnect_limit(self) -> timedelta | None:
        if self.stop_after_disconnect is None:
            return _GANG_DISCONNECT if self.gang else None
        return None if self.stop_after_disconnect == "never" else self.stop_after_disconnect

    @property
    def enforced(self) -> dict[str, Decimal]:
        if self.limits is not None:
            return self.limits
        return {name: self.resources[name] for name in ("cpu", "memory") if name in self.resources}

    @property
    def limits_retries(self) -> bool:
        attempts = self.reschedule.attempts if self.reschedule else None
        return (self.backoff_limit, self.backoff_limit_per_index, attempts) != (None, None, None)

    @property
    def parents(self) -> dict[str, When]:
        """What each job of `depends_on` must come to, by its id."""
        return dict(map(_id_and_when, self.depends_on))

    @property
    def size_limit(self) -> int:
        """The most bytes that a command with this job may have. Its rows are allowed on top."""
        if not self.each:
            return MAX_COMMAND_BYTES
        table = self.model_dump_json(include={"each"}).encode()
        return min(MAX_COMMAND_BYTES + len(table), MAX_TABLE_COMMAND_BYTES)

    def as_data(self) -> dict[str, Any]:
        """The job as JSON data that reads back to the same job."""
        return self.model_dump(mode="json", exclude_unset=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command is None and not self.image:
            refuse("is required, unless an image is given", "command")
        if self.args and self.command is not None:
            refuse("is for an image's entry point; put the arguments in command", "args")
        if self.limits or self.secrets or self.pod:
            self._check_surroundings()
        if self.gang:
            self._check_gang()
        elif self.gang_label is not None or self.topology:
            refuse("needs gang: true", "topology" if self.topology else "gang_label")
        if self.min_parallelism > 1:
            self._check_min_parallelism()
        check_gpus(self.resources)
        if self.depends_on:
            self._check_dependencies()
        if self.disconnect_limit is not None and self.disconnect_limit < _HEARTBEAT:
            refuse("must be at least 1s, or never", "stop_after_disconnect")
        if self.matrix is not None:
            self._check_matrix(self.matrix)
        if self.each is not None:
            self._check_rows(self.each)
        size = self.index_count
        if self.indexes is not None:
            try:
                size = Selection.parse(self.indexes, size).size
            except ValueError as error:
                refuse(str(error), "indexes")
        if size > 1 and (why := why_too_heavy(self.labels, size, self.effective_parallelism)):
            refuse(why, "labels")
        if self.templated or not isinstance(self.command, str):
            self._check_expansion()
        if self.reschedule is not None and not self.limits_retries:
            refuse(
                "has no limit; add reschedule.attempts, backoff_limit or backoff_limit_per_index",
                "reschedule",
            )
        self._check_timeouts()
        if self.memory_after_oom:
            self._check_memory_after_oom(self.memory_after_oom)
        if self.files and not self.image and leads_outside(self.working_dir or ""):
            refuse("would overwrite those of a working_dir that attempts share", "files")
        for position, rule in enumerate(self.success_policy):
            rule.check(self.index_count, ("success_policy", position))
        return self

    def _check_dependencies(self) -> None:
        parents = self.parents
        if self.id in parents:
            refuse("a job cannot depend on itself", "depends_on")
        for position, (parent_id, when) in enumerate(map(_id_and_when, self.depends_on)):
            if parents[parent_id] != when:
                cause = f"{parent_id} is named with both {when} and {parents[parent_id]}"
                refuse(cause, "depends_on", position)
            if when == "index" and self.gang:
                refuse("cannot be index for a gang", "depends_on", position, "when")
            if when == "index" and self.index_count > MAX_DEPENDENT_INDEXES:
                cause = f"cannot be index for a job of more than {MAX_DEPENDENT_INDEXES} indexes"
                refuse(cause, "depends_on", position, "when")
        if (count := list(parents.values()).count("index")) > MAX_INDEX_DEPENDENCIES:
            cause = f"has {count} entries with when: index; the limit is {MAX_INDEX_DEPENDENCIES}"
            refuse(cause, "depends_on")

    def _check_timeouts(self) -> None:
        for field, limit in (("timeout", self.timeout), ("stall_timeout", self.stall_timeout)):
            if limit is not None and not limit:
                refuse("must be more than 0; leave it out for no limit", field)
        if self.on_timeout == "requeue" and self.timeout is None:
            refuse("needs a timeout", "on_timeout")
        if self.on_timeout == "requeue" and self.active_deadline is None:
            refuse("needs an active_deadline, or a job that hangs would never end", "on_timeout")

    def _check_memory_after_oom(self, rule: MemoryAfterOom) -> None:
        if not self.resources.get("memory"):
            refuse("needs resources.memory to start from", "memory_after_oom")
        if "memory" not in self.enforced:
            refuse("needs limits.memory, or no attempt would run out", "memory_after_oom")
        if rule.max <= self.enforced["memory"]:
            refuse("must be more than the first attempt's memory", "memory_after_oom", "max")

    def _check_surroundings(self) -> None:
        for name, limit in (self.limits or {}).items():
            if name not in LIMITABLE:
                refuse(f"only {', '.join(LIMITABLE)} can be limited", "limits", name)
            is_shared = self.pod is not None and self.pod.has_other_containers
            if limit < self.resources.get(name, 0) and not is_shared:
                refuse(f"is less than resources.{name}", "limits", name)
        for name in self.secrets.keys() & (self.env.keys() | (self.matrix or {}).keys()):
            refuse("is also set in env or matrix", "secrets", name)
        if self.pod and not self.image:
            refuse("needs an image", "pod")

    def _check_expansion(self) -> None:
        """With the variables that are known by now. The executor checks again, with all."""
        words = [] if isinstance(self.command, str) else self.command or self.args
        if not self.templated and "$(" not in "".join(words):
            return
        own = {"KLAMM_JOB_ID": self.id or ""}
        try:
            env = expand_env(self.env, own) if self.templated else self.env
        except ExpansionError as error:
            refuse(str(error), "env")
        longest = {name: max(values, key=len) for name, values in (self.matrix or {}).items()}
        for row in self.each or ():
            longest |= {n: v for n, v in row.items() if len(v) >= len(longest.get(n, ""))}
        try:
            expand(words, env | longest | own, templated=self.templated)
        except ExpansionError as error:
            refuse(str(error), "command" if self.command else "args")

    def _check_min_parallelism(self) -> None:
        if self.gang:
            refuse("does not go with a gang, whose indexes all start together", "min_parallelism")
        if self.min_parallelism > self.index_count:
            refuse(f"is more than the job's {self.index_count} indexes", "min_parallelism")
        if 0 < self.effective_parallelism < self.min_parallelism:
            cause = f"is more than the parallelism of {self.effective_parallelism}"
            refuse(cause, "min_parallelism")

    def _check_gang(self) -> None:
        size = self.index_count
        if self.topology and self.gang_label is not None:
            refuse("does not go with topology; make it the required level there", "gang_label")
        if size > MAX_LIVE_ATTEMPTS:
            refuse(f"can have at most {MAX_LIVE_ATTEMPTS} indexes, not {size}", "gang")
        if self.parallelism is not None and self.parallelism < size:
            refuse(f"is less than the gang's {size} indexes, which run at once", "parallelism")
        for field in ("indexes", "max_failed_indexes"):
            if getattr(self, field) is not None:
                refuse("does not go with a gang, whose indexes run and fail as one", field)
        if self.completion_mode == "work_queue":
            refuse("cannot be work_queue for a gang", "completion_mode")

    def _check_matrix(self, matrix: dict[str, list[str]]) -> None:
        if not matrix:
            refuse("must not be empty", "matrix")
        if self.completions is not None:
            refuse("sets the number of indexes, so completions must be left out", "matrix")
        if self.index_count > MAX_COMPLETIONS:
            refuse(f"has more than {MAX_COMPLETIONS} combinations", "matrix")
        for name in matrix.keys() & self.env.keys():
            refuse("is also set in env", "matrix", name)

    def _check_rows(self, rows: list[dict[str, str]]) -> None:
        if not rows:
            refuse("must not be empty", "each")
        for field in ("completions", "matrix"):
            if getattr(self, field) is not None:
                refuse(f"sets the number of indexes, so {field} must be left out", "each")
        for name in sorted({name for row in rows for name in row}):
            if name in self.env or name in self.secrets:
                refuse(f"sets {name}, which is also set in env or secrets", "each")
