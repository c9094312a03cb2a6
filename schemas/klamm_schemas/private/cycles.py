"""What the rescheduler's partitions tell each other to find cycles of dependencies.

Each message is about one watch: that of the job with this `uid` on the job `parent_id`.
"""

from typing import NamedTuple

from klamm_schemas.private.extras import ExtraMessage


class AskAncestry(ExtraMessage, frozen=True, kw_only=True, tag="ask_ancestry"):
    """It follows each `Watch`, and is sent again after a restore."""

    uid: str
    parent_id: str


class Ancestry(ExtraMessage, frozen=True, kw_only=True, tag="ancestry"):
    """The parent exists. Unless it is known to be acyclic, it says so again once it is."""

    uid: str
    parent_id: str
    is_acyclic: bool


class Label(NamedTuple):
    """Where probes meet, the highest goes on."""

    round: int
    origin: str
    """The uid of the job that first sent it."""


class Probe(ExtraMessage, frozen=True, kw_only=True, tag="probe"):
    """The label's origin waits for the parent, through a path of so many dependencies."""

    uid: str
    parent_id: str
    label: Label
    hops: int


CycleMessage = AskAncestry | Ancestry | Probe
