"""Finds cycles of dependencies, at a cost of a few messages for each dependency.

A job is acyclic once each of its parents is, or has succeeded. That news passes down each
dependency once. Until then the job is a suspect, and the members of a cycle remain so.

A suspect follows only one of its suspect parents, so following leads into a cycle if there is one
above it. Probes travel that way. Each has a label, and a suspect passes on only the highest that it
has seen. Since uids are random, that changes about log n times among n jobs.

A job fails only if its own label comes back to it, which nothing but a cycle can cause. A label
from outside the cycle comes round to where it entered, with more hops, and that job starts a higher
one. The failure then passes to the other members as any failure does.

Nothing is stored. A restored partition asks all its questions and gives all its answers again.
"""

from klamm.rescheduler import lifecycle
from klamm.rescheduler.policy.dependencies import CYCLE
from klamm.rescheduler.state import State
from klamm.rescheduler.state.suspects import Suspect
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private.cycles import Ancestry, AskAncestry, Label, Probe
from klamm_schemas.private.progress import Outcome

_MESSAGES_PER_STEP = 5000


def ask_parents(suspect: Suspect, batch: Batch) -> None:
    for parent_id in suspect.unproven:
        batch.send(RESCHEDULER, parent_id, AskAncestry(uid=suspect.uid, parent_id=parent_id))


def on_ask(state: State, ask: AskAncestry, batch: Batch) -> None:
    if record := state.watches.get(ask.parent_id, ask.uid):
        state.old_probes.expect_no_question(record.watch)
        state.suspects.tell([record.watch])


def on_ancestry(state: State, ancestry: Ancestry, batch: Batch) -> None:
    suspect, parent_id = state.suspects.by_uid.get(ancestry.uid), ancestry.parent_id
    if ancestry.is_acyclic:
        acquit(state, ancestry.uid, parent_id)
    elif suspect and parent_id in suspect.unproven:
        suspect.doubted[parent_id] = None
        # If it is followed already, it has been restored and has lost the last probe.
        if suspect.followed in (None, parent_id):
            suspect.followed = parent_id
            state.suspects.to_probe[suspect.uid] = suspect


def acquit(state: State, uid: str, parent_id: str) -> None:
    """No cycle lies beyond this parent of the job."""
    suspect = state.suspects.by_uid.get(uid)
    if suspect is None:
        return
    if suspect.followed == parent_id:
        state.suspects.to_probe[uid] = suspect
    suspect.acquit(parent_id)
    if not suspect.unproven:
        state.suspects.remove(uid)
        state.suspects.tell(state.watches.bound_to(suspect.job_id, uid))


def on_probe(state: State, probe: Probe, batch: Batch) -> None:
    # By way of the watch, since another job may have taken the parent's id.
    record = state.watches.get(probe.parent_id, probe.uid)
    suspect = state.suspects.by_uid.get(record.parent_uid or "") if record else None
    if suspect is None:
        return
    if probe.label.origin == suspect.uid:
        fail(state, suspect, batch)
    elif probe.label > suspect.label:
        suspect.label, suspect.hops = probe.label, probe.hops
        state.suspects.to_probe[suspect.uid] = suspect
    elif probe.label == suspect.label and probe.hops > suspect.hops:
        suspect.label, suspect.hops = Label(probe.label.round + 1, suspect.uid), 0
        state.suspects.to_probe[suspect.uid] = suspect


def fail(state: State, suspect: Suspect, batch: Batch) -> None:
    job = state.changed[suspect.uid] = state.jobs[suspect.uid]
    outcome = Outcome("failed", CYCLE, "it depends on itself, through other jobs")
    lifecycle.apply(job.record, "decided", batch.now_ms, outcome)


def send_due(state: State, batch: Batch) -> int | None:
    """Call this once the step's jobs have finished. Returns when more is due."""
    suspects = state.suspects
    for suspect in suspects.to_probe.values():
        if parent_id := suspect.followed:
            hops = suspect.hops + 1
            probe = Probe(uid=suspect.uid, parent_id=parent_id, label=suspect.label, hops=hops)
            batch.send(RESCHEDULER, parent_id, probe)
    suspects.to_probe.clear()

    most = len(batch.sent) + _MESSAGES_PER_STEP
    while suspects.to_tell and len(batch.sent) < most:
        watch, _ = suspects.to_tell.popitem(last=False)
        record = state.watches.get(watch.parent_id, watch.uid)
        if record and record.parent_uid:
            is_acyclic = record.parent_uid not in suspects.by_uid
            ancestry = Ancestry(uid=watch.uid, parent_id=watch.parent_id, is_acyclic=is_acyclic)
            batch.send(RESCHEDULER, watch.job_id, ancestry)
    while suspects.to_ask and len(batch.sent) < most:
        ask_parents(suspects.to_ask.popleft(), batch)
    return batch.now_ms if suspects.to_tell or suspects.to_ask else None
