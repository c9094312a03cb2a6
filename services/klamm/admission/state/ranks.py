"""The two orders of jobs: in which they get slots, and in which they lose them."""

from msgspec import Struct

from klamm_schemas.private.records import QuotaJob


class Rank(Struct, frozen=True, order=True, gc=False):
    """The least is served first. Growth beyond a job's floor ranks behind its waiting equals."""

    negated_priority: int
    is_growing: bool
    arrival: int
    uid: str

    def outranks_by_more_than_age(self, other: "Rank") -> bool:
        return (self.negated_priority, self.is_growing) < (other.negated_priority, other.is_growing)


class Seniority(Struct, frozen=True, order=True, gc=False):
    """The least is preempted first: the lowest priority, and then the latest admitted."""

    priority: int
    negated_admitted_at_ms: int
    job_id: str
    uid: str


def rank(job: QuotaJob) -> Rank:
    is_growing = job.slots > 0 and job.slots >= job.floor
    return Rank(-job.priority, is_growing, job.arrival, job.uid)


def seniority(job: QuotaJob) -> Seniority:
    return Seniority(job.priority, -job.admitted_at_ms, job.job_id, job.uid)
