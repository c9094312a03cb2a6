"""How a job stands, in the words of its status. The first case that applies decides."""

from typing import NamedTuple

from klamm.rescheduler.job import TrackedJob
from klamm_schemas.durations import format_instant
from klamm_schemas.status import JobState


class Standing(NamedTuple):
    state: JobState
    reason: str = ""
    message: str = ""


def standing(job: TrackedJob, *, queue_exists: bool) -> Standing:
    record, claim, posting = job.record, job.record.claim, job.record.posting
    outcome = record.outcome
    if outcome and job.is_finished:
        return Standing(outcome.state, outcome.reason, outcome.message)
    if outcome or (record.suspended and job.live):
        message = (
            f"waits for its attempts to stop, to be {outcome.state if outcome else 'suspended'}"
        )
        return Standing("running" if record.running else "queued", "Stopping", message)
    if record.suspended:
        return Standing("suspended", "Suspended", "waits to be resumed")
    if record.running:
        return Standing("running")

    if record.awaiting:
        others = f" and {len(record.awaiting) - 3} more" if len(record.awaiting) > 3 else ""
        message = f"waits for {', '.join(record.awaiting[:3])}{others} to succeed"
        return Standing("queued", "WaitingForDependency", message)
    if not queue_exists:
        message = f"waits for queue {record.queue}, which does not exist"
        return Standing("queued", "QueueNotFound", message)
    if posting and posting.parked:
        return Standing("queued", posting.parked.reason, posting.parked.message)
    if posting and job.live:
        return Standing("queued", "WaitingForNode", f"waits for room in pool {posting.pool}")
    if claim and claim.wait and claim.wait.reason == "NoFlavorFits" and record.lookouts:
        waits = [lookout.parked for lookout in record.lookouts if lookout.parked]
        if waits:
            return Standing("queued", waits[0].reason, "; ".join(w.message for w in waits[:3]))
    if claim and claim.wait:
        return Standing("queued", claim.wait.reason, claim.wait.message)
    if claim:
        return Standing("queued", "WaitingForQuota", f"waits for quota in queue {claim.queue}")
    if record.parallelism and job.indexes and job.indexes.next_due:
        due_at_ms, index = job.indexes.next_due
        message = f"index {index} runs again at {format_instant(due_at_ms)}"
        return Standing("queued", "BackingOff", message)
    return Standing("queued", "NoParallelism", "waits for a parallelism above 0")
