"""What the scheduler and an executor tell each other.

The scheduler writes `leases`, in its transactions. An executor writes `reports`, at least once.
Keys in `leases` start with the executor's address, `<pool>/<executor>`:

    <address>                          Registration
    <address>/<uid>                    LeasedJob, while the executor has a lease of that job
    <address>/<uid>/<index>/<number>   Lease; its tombstone says that the attempt must not exist
"""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from klamm_schemas.limits import MAX_GPUS, MAX_RESULT_BYTES
from klamm_schemas.private.spec import Amounts, Feature, Row
from klamm_schemas.status import AttemptUsage, EndState, Progress
from klamm_schemas.taints import Taints

_ExitCode = Annotated[int, Meta(ge=-(2**32), le=2**32)]
_Devices = Annotated[tuple[Annotated[int, Meta(ge=0, le=2**31)], ...], Meta(max_length=MAX_GPUS)]
_Result = Annotated[str, Meta(max_length=MAX_RESULT_BYTES)]

STANDBY_PROTOCOL = 3
"""The first `PROTOCOL` of an executor that knows standbys."""

EndCause = Literal["timeout", "stall", "out_of_memory"]


class AttemptId(NamedTuple):
    uid: str
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing here needs
    number: int

    def __str__(self) -> str:
        return f"{self.uid}/{self.index}/{self.number}"

    @classmethod
    def parse(cls, text: str) -> "AttemptId":
        uid, index, number = text.split("/")
        return cls(uid, int(index), int(number))


def address_of(pool: str, executor: str) -> str:
    return f"{pool}/{executor}"


class Registration(Struct, frozen=True, kw_only=True):
    """The generation that the scheduler accepts reports from, or that it has given up on."""

    version: Literal[1] = 1
    generation: int
    lost: bool
    seq: int = 0
    """Of the latest report that it has read."""
    timeout_ms: int = 0
    """The silence after which it gives an executor up."""


class LeasedJob(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    job_id: str
    resources_milli: Amounts
    launch: str
    queue: str = ""


class Gang(Struct, frozen=True):
    """Where the members meet: on the node of index 0."""

    size: int
    leader_address: str
    leader_port: int


class Lease(Struct, frozen=True, kw_only=True):
    """Only this generation of the executor may launch the attempt."""

    version: Literal[1] = 1
    generation: int
    node: str
    gpus: tuple[int, ...] = ()
    """The node's devices, counted from 0."""
    gang: Gang | None = None
    row: Row | None = None
    """Of a job with `each`: the variables of this index."""
    is_standby: bool = False
    """It has no room. It starts in that of the job's next attempt to succeed on the node, or
    once it is leased again without this."""


class NodeSpec(Struct, frozen=True):
    """A node, as its executor describes it."""

    name: str
    resources_milli: Amounts
    labels: dict[str, str] = field(default_factory=dict)
    features: tuple[Feature, ...] = ()
    taints: Taints = ()
    address: str = ""
    """By which other nodes reach it. Default: its name."""
    protocol: int = 1


class Present(Struct, frozen=True):
    """An attempt that exists on a node, or whose end has not been reported yet."""

    attempt: AttemptId
    node: str
    resources_milli: Amounts
    gpus: _Devices = ()


class Inventory(Struct, frozen=True):
    """Everything that an executor has. The first one of a generation registers it."""

    nodes: list[NodeSpec]
    present: list[Present]


class Start(Struct, frozen=True):
    attempt: AttemptId
    at_ms: int


class Delay(Struct, frozen=True):
    """Why an attempt has not started yet."""

    attempt: AttemptId
    cause: str


class End(Struct, frozen=True):
    attempt: AttemptId
    state: EndState
    exit_code: _ExitCode | None
    message: str
    at_ms: int
    cause: EndCause | None = None
    """Why it failed, if that is one of the causes that rules tell apart."""
    usage: AttemptUsage | None = None
    result: _Result | None = None
    """What an attempt that succeeded left in `$KLAMM_RESULT_FILE`."""
    successor: AttemptId | None = None
    """The standby that has taken its room."""


class AttemptSample(Struct, frozen=True):
    """How an attempt that runs is doing."""

    attempt: AttemptId
    node: str
    usage: AttemptUsage | None = None
    """So far."""
    cpu: float | None = None
    """The cores that it kept busy since the last sample."""
    memory_bytes: int | None = None
    progress: Progress | None = None


class Report(Struct, frozen=True, kw_only=True):
    """One record of `reports`. With nothing in it, it is a heartbeat."""

    version: Literal[1] = 1
    pool: str
    executor: str
    generation: Annotated[int, Meta(ge=0)]
    seq: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    """Rises within a generation, so that a repeated inventory is not taken for the latest."""
    starts: list[Start] = field(default_factory=list)
    ends: list[End] = field(default_factory=list)
    inventory: Inventory | None = None
    in_doubt: bool = False
    """The executor asks for a `Registration`, to learn whether it has been given up."""
    leaving: bool = False
    """The executor is shutting down, and launches nothing more."""
    samples: list[AttemptSample] | None = None
    """They replace all of the executor's earlier ones. Null leaves those as they are."""
    delays: list[Delay] = field(default_factory=list)


REPLAY_STEP = 2**21
"""More than the chunks of any attempt."""


class LogChunk(Struct, frozen=True, kw_only=True):
    """One record of `logs`, under the job's id. It may be written more than once."""

    version: Literal[1] = 1
    attempt: AttemptId
    seq: int
    """Counts the chunks of the attempt, from 0. An executor that adopts a container sends its
    output from the start again, and counts from a higher multiple of `REPLAY_STEP`."""
    stream: Literal["stdout", "stderr"]
    text: str
    runs: tuple[int, ...] = ()
    """If the text is of both streams: the characters in each stretch of one. The first stretch is
    of `stream`, and they alternate from there."""
