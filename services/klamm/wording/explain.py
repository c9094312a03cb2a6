"""Why a job waits, in sentences, for `klamm explain` and the web page."""

from klamm.wording.budgets import budget_left
from klamm_schemas.explanation import Explanation, NodeFindings, QuotaFindings, Shortage
from klamm_schemas.forms import printable


def explanation_page(job: Explanation) -> str:
    verb = "has" if job.state in ("succeeded", "failed") else "is"
    headline = f"{job.id} {verb} {job.state}"
    if job.message:
        headline += f": {_message(job)}"
    lines = [headline]
    if job.estimated_start_at:
        lines.append(f"It is expected to start at about {job.estimated_start_at}.")
    if job.quota:
        lines += ["", *_quota(job.quota, job)]
    if job.nodes:
        lines += ["", *_nodes(job.nodes, job)]
    if job.preempted:
        lines += ["", f"It was last preempted because {job.preempted}."]
    return "\n".join(map(printable, lines))


def _message(job: Explanation) -> str:
    """A message lists the faults of all nodes, which reads as if each node had them all."""
    found = job.nodes
    if found and len(found.faults) > 1:
        unfit = f"fits no node of pool {found.pool}"
        # With several flavors it has a part for each, and the findings are of only one.
        if job.message.startswith(f"{unfit}: ") and "; " not in job.message:
            return f"{unfit}, for reasons that differ from node to node"
    return job.message


def _quota(found: QuotaFindings, job: Explanation) -> list[str]:
    on = f", on {' and '.join(found.flavors)}" if found.flavors else ""
    points = [_shortage(shortage) for shortage in found.shortages] + found.notes
    points += [f"the queue's budget has {budget_left(use)}" for use in found.budget]
    if found.place:
        points.append(
            f"it is number {found.place} of {found.waiting} in line, at priority {job.priority}"
        )
    title = f"Quota in queue {job.queue}: it has {found.slots} of {found.wanted} slots{on}"
    return [title, *(f"  {point}" for point in points)]


def _shortage(shortage: Shortage) -> str:
    resource = shortage.resource
    if shortage.flavor:
        resource += f" on {shortage.flavor}"
    return (
        f"{resource} is short by {shortage.short_by}: "
        f"it needs {shortage.needed}, and {shortage.available} is available "
        f"(the queue uses {shortage.used} of a nominal {shortage.nominal})"
    )


def _nodes(found: NodeFindings, job: Explanation) -> list[str]:
    points = [f"{count} of {found.nodes} nodes: {fault}" for fault, count in found.faults.items()]
    points += found.notes
    if found.place:
        points.append(
            f"it is number {found.place} of {found.waiting} in its queue's line for nodes"
        )
    if found.fair_share:
        counted = found.share_with_past_use
        past = "" if counted is None else f" which counts as {counted:.0%} with its past use,"
        points.append(
            f"queue {job.queue} has {found.share:.0%} of the pool,{past} "
            f"and a fair share of {found.fair_share:.0%}"
        )
    points += [
        f"cohort {c.name} counts as {c.share:.0%}, and its fair share is {c.fair_share:.0%}"
        for c in found.cohorts
    ]
    title = f"Nodes in pool {found.pool}: {_what_waits(found, job)}"
    return [title, *(f"  {point}" for point in points)]


def _what_waits(found: NodeFindings, job: Explanation) -> str:
    if job.reason in ("NoNodes", "NoNodeFits"):
        if found.nodes:
            return "it waits for nodes that could hold it"
        return "it waits for one to join, to come back or to be uncordoned"
    return f"{found.pending or 'none'} of its attempts wait for one"
