"""What admission and the scheduler tell each other when quota or nodes are short.

Admission proposes, the scheduler proves, and admission commits. Only the room that a proof holds
is stored. These messages travel as an envelope's `extras`, which an older release passes over, and
admission sends them only to a scheduler whose `NodeKinds` say that it answers.
"""

from msgspec import Struct, field

from klamm_schemas.private.cycles import CycleMessage
from klamm_schemas.private.extras import Delayed, ExtraMessage, Shared
from klamm_schemas.private.past_use import Spending
from klamm_schemas.private.spec import Amounts, Flavors, Needs


class Victims(Struct, frozen=True, kw_only=True):
    """Whom admission's rules let a job preempt."""

    chosen: dict[str, int]
    """The slots that admission would take if nodes did not matter, by uid."""
    permitted: dict[str, int]
    """All the slots that it could take."""
    short_milli: Amounts = ()
    """The quota that the victims must free."""
    borrowed_milli: dict[str, Amounts] = field(default_factory=dict)
    """By queue: a queue other than the job's loses attempts only while it borrows some of this."""
    is_shortlist: bool = False
    """More are permitted, and admission names them if these will not do."""


class Propose(ExtraMessage, frozen=True, kw_only=True, tag="propose"):
    """Asks whether attempts of a job would start if it had quota on these flavors."""

    partition: int
    """Of admission, which is to get the answer."""
    uid: str
    job_id: str
    epoch: int
    queue: str
    priority: int
    arrival: int
    pool: str
    flavors: Flavors
    needs: Needs
    attempts: int
    """Any part of them will do, unless it is a gang."""
    expected_ms: int | None
    runtime_ms: int | None
    victims: Victims | None = None
    lenders: tuple[str, ...] = ()
    """The uids of jobs that wait for nodes, whose quota it would have. It must not delay them."""


class Proof(ExtraMessage, frozen=True, kw_only=True, tag="proof"):
    """The answer. The scheduler holds the room for a short time."""

    uid: str
    epoch: int
    flavors: Flavors
    attempts: int
    """How many would start. None of them, if the proposal is refused."""
    victims: dict[str, list[int]] = field(default_factory=dict)
    """The indexes that must go for that, by uid."""
    is_unschedulable: bool = False
    until_ms: int | None = None
    """When time alone may change the answer. For a loan, when a lender is expected to have room."""


class PoolChanged(ExtraMessage, frozen=True, kw_only=True, tag="pool_changed"):
    """Attempts have come or gone since the last `Proof`, so a refusal may no longer hold."""

    pool: str


class WaitingForNodes(ExtraMessage, frozen=True, kw_only=True, tag="waiting_for_nodes"):
    """The first jobs of a queue that hold quota and have found no room. It replaces the last."""

    pool: str
    queue: str
    pending: dict[str, int]
    """How many attempts of each wait, by uid."""


class AskWhoWaits(ExtraMessage, frozen=True, kw_only=True, tag="ask_who_waits"):
    """Admission was restored, and wants each `WaitingForNodes` again."""

    pool: str


Extra = (
    Propose
    | Proof
    | PoolChanged
    | WaitingForNodes
    | AskWhoWaits
    | Spending
    | CycleMessage
    | Delayed
    | Shared
)
