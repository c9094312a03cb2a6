"""A job as the services see it: defaults filled in, and split by who needs which part."""

from typing import Any, Literal

from msgspec import Struct, field

from klamm_schemas.affinity import Affinity, to_affinity
from klamm_schemas.codec import decode, own_version
from klamm_schemas.dependency import When
from klamm_schemas.index_sets import Interval
from klamm_schemas.job import CompletionMode, DelayFunction, FailureAction, Job
from klamm_schemas.quantities import to_amounts
from klamm_schemas.taints import Tolerations, to_tolerations

Amounts = tuple[tuple[str, int], ...]
"""Resources in thousandths, sorted by name. A tuple, so that equal shapes group together."""

Flavors = tuple[str, ...]
"""One for each group of resources that a job draws on."""

Feature = Literal["containers", "watchdogs", "secrets", "pods", "no-processes"]
"""What a job needs and a node has. The last is of nodes alone: they take only jobs with images."""

PROTOCOL = 3
"""Rises when executors learn something that an older one would pass over without a word."""

Row = dict[str, str]


class PodFields(Struct, frozen=True, omit_defaults=True):
    """A job's `pod`."""

    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)
    container: dict[str, Any] = field(default_factory=dict)


class Launch(Struct, frozen=True, omit_defaults=True):
    """What an executor needs to start an attempt."""

    command: str | list[str] | None = None
    working_dir: str | None = None
    image: str | None = None
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    templated: bool = False
    matrix: dict[str, list[str]] = field(default_factory=dict)
    timeout_ms: int | None = None
    stop_grace_ms: int = 30_000
    stop_after_disconnect_ms: int | None = None
    secrets: dict[str, str] = field(default_factory=dict)
    """Their names, by variable."""
    limits_milli: Amounts = ()
    pod: PodFields | None = None
    files: dict[str, str] = field(default_factory=dict)
    stall_timeout_ms: int | None = None


class Needs(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """What each attempt asks of a node.

    Every service carries it whole, and `klamm.model.filters` holds nodes against it. Jobs are
    grouped by it, so each field is hashable and has one normal form. A new field goes last, and
    its default means that the job does not ask for it.
    """

    resources_milli: Amounts
    node_selector: tuple[tuple[str, str], ...] = ()
    features: tuple[Feature, ...] = ()
    tolerations: Tolerations = ()
    gang: int = 0
    """The number of attempts that must be placed together, if it is a gang."""
    gang_label: str | None = None
    protocol: int = 1
    """The oldest `PROTOCOL` of an executor that knows all that the job uses."""
    levels: tuple[str, ...] = ()
    """Of a gang's `topology`: node labels, the widest first."""
    required_levels: int = 0
    """How many of those, from the first, all of its attempts must have in common."""
    least: int = 1
    """The attempts that must be placed together, while a job with `min_parallelism` has none that
    runs. That changes, so a `JobSpec` leaves it at 1."""
    node_affinity: Affinity = ()

    @property
    def members(self) -> int:
        """How many attempts are placed at once."""
        return self.gang or self.least

    @property
    def starts_together(self) -> bool:
        return self.gang > 0 or self.least > 1

    @property
    def shared_labels(self) -> tuple[str, ...]:
        """Those of which all the nodes of a gang must have the same values."""
        if self.gang_label is not None:
            return (self.gang_label,)
        return self.levels[: self.required_levels]

    @classmethod
    def of(cls, job: Job) -> "Needs":
        return cls(
            resources_milli=to_amounts(job.resources, {"cpu": 1000}),
            node_selector=tuple(sorted(job.node_selector.items())),
            features=_features(job),
            tolerations=to_tolerations(job.tolerations),
            gang=job.index_count if job.gang else 0,
            gang_label=job.gang_label,
            protocol=_protocol(job),
            levels=tuple(job.topology.levels) if job.topology else (),
            required_levels=_required_levels(job),
            node_affinity=to_affinity(job.node_affinity) if job.node_affinity else (),
        )


def _features(job: Job) -> tuple[Feature, ...]:
    features: list[Feature] = []
    if job.image:
        features.append("containers")
    if job.disconnect_limit:
        features.append("watchdogs")
    if job.secrets:
        features.append("secrets")
    if job.pod and job.pod.binding_fields:
        features.append("pods")
    return tuple(features)


def _required_levels(job: Job) -> int:
    if job.topology is None or job.topology.required is None:
        return 0
    return job.topology.levels.index(job.topology.required) + 1


def _protocol(job: Job) -> int:
    needs_cause = job.memory_after_oom or job.on_timeout != "fail"
    has_containers = job.pod and "containers" in job.pod.spec
    return 2 if job.files or job.each or job.stall_timeout or needs_cause or has_containers else 1


class ExitRule(Struct, frozen=True):
    action: FailureAction
    exit_codes: tuple[int, ...]
    inverted: bool


class Goal(Struct, frozen=True):
    """Met once `count` of these indexes have succeeded."""

    intervals: tuple[Interval, ...]
    count: int


class Delays(Struct, frozen=True, omit_defaults=True):
    function: DelayFunction = "exponential"
    first_ms: int = 10_000
    max_ms: int = 600_000
    attempts: int | None = None
    interval_ms: int | None = None


class MemoryGrowth(Struct, frozen=True):
    factor: float
    max_milli: int
    first_request_milli: int
    first_limit_milli: int


class Rules(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """What the rescheduler decides by."""

    ttl_ms: int | None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    exit_rules: tuple[ExitRule, ...] = ()
    goals: tuple[Goal, ...] = ()
    delays: Delays = Delays()
    active_deadline_ms: int | None = None
    completion_mode: CompletionMode = "indexed"
    fence_ms: int | None = None
    """How long after its node's last report an attempt is sure to be dead."""
    runtime_ms: int | None = None
    """How long after its start an attempt is sure to be over."""
    requeues_on_timeout: bool = False
    memory_growth: MemoryGrowth | None = None
    min_parallelism: int = 1
    requeues_on_preemption: bool = False


class JobSpec(Struct, frozen=True, kw_only=True, gc=False, omit_defaults=True):
    """The parts of a job that never change. Stored once."""

    version: Literal[1] = own_version()
    labels: dict[str, str]
    completions: int
    selected: tuple[int, str] | None = None
    """If not all indexes run: how many do, and their `Selection`."""
    depends_on: tuple[str, ...] = ()
    preemptible: bool = True
    namespace: str | None = None
    needs: Needs
    rules: Rules
    launch: str
    """A `Launch` as JSON text: small in memory, and passed on without being parsed."""
    rows: tuple[str, ...] = ()
    """Of a job with `each`: a `Row` for each index, as JSON text."""
    conditions: tuple[tuple[str, When], ...] = ()
    """The ids and the `when` of those in `depends_on` that need not simply succeed."""
    not_before_ms: int | None = None
    replaces: str | None = None
    """Of a rerun: the id of the first job of those that it runs again."""
    schedule: str | None = None
    """The schedule that has started it, and waits to hear of its end."""
    priority_class: str | None = None
    has_default_timeout: bool = False
    """Its timeout is that of its first queue's `defaults`."""

    @property
    def size(self) -> int:
        return self.selected[0] if self.selected else self.completions

    @property
    def timeout_ms(self) -> int | None:
        return None if self.rules.runtime_ms is None else decode(Launch, self.launch).timeout_ms

    @property
    def parents(self) -> dict[str, When]:
        return {**dict.fromkeys(self.depends_on, "succeeded"), **dict(self.conditions)}

    @property
    def index_parents(self) -> list[str]:
        return [parent_id for parent_id, when in self.conditions if when == "index"]
