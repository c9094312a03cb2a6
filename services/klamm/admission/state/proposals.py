"""What admission has asked the scheduler, and what the scheduler has refused."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from klamm.admission.state.flavors import Shape
from klamm.model.what_if import WhatIf
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Flavors

_MOST_OPEN = 64


class Question(NamedTuple):
    """Jobs that ask the same would get the same answer."""

    purpose: Literal["preempt", "hurry", "borrow", "move"]
    queue: str
    priority: int
    shape: Shape
    flavors: Flavors
    pool: str

    def for_anyone(self) -> "Question":
        """Where the answer was that no node has room, only the needs matter."""
        shape = replace(
            self.shape, slots=1, held=None, runtime_ms=None, run_time_class=None, user=None
        )
        return self._replace(queue="", priority=0, shape=shape)


class Proposal(NamedTuple):
    job: QuotaJob
    question: Question
    candidates: dict[str, str]
    """The queue of each job that the scheduler may name, by uid."""
    earmarks: WhatIf
    """Until the answer, the planned usage is as if the scheduler had agreed. So other jobs are
    decided in their order meanwhile, and none counts on the same victims."""
    retry_at_ms: int | None
    """When it could have more victims, which are still within their `min_runtime`."""
    is_shortlist: bool


@dataclass
class Proposals:
    open: dict[str, Proposal] = field(default_factory=dict)
    """By uid."""
    earmarked: Counter[str] = field(default_factory=Counter)
    """The slots of each job that they count on."""
    refused: dict[Question, int | None] = field(default_factory=dict)
    """Each with the time from which it may be asked again, even if its pool does not change."""

    @property
    def is_full(self) -> bool:
        return len(self.open) >= _MOST_OPEN

    @property
    def has_loan(self) -> bool:
        return any(each.question.purpose == "borrow" for each in self.open.values())

    def earmark(self, uid: str, slots: int) -> None:
        self.earmarked[uid] += slots
        if not self.earmarked[uid]:
            del self.earmarked[uid]

    def forget_refusals(self, pool: str) -> bool:
        """Returns whether there were any."""
        outdated = [question for question in self.refused if question.pool == pool]
        for question in outdated:
            del self.refused[question]
        return bool(outdated)
