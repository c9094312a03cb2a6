"""Finds the cycles that pass through a rescheduler of the first release, during an upgrade.

That release takes each watch for a probe. A parent that waits passes it on to all of its own
parents if its uid is the higher, so the lowest member of a cycle gets its own probe back. That can
cost jobs times dependencies. So only a suspect that such a probe has reached joins in, and it sends
at a bounded rate.
"""

from msgspec.structs import replace

from klamm.rescheduler.handlers import cycles
from klamm.rescheduler.state import State
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private.messages import Watch


def on_probe(state: State, parent_uid: str, probe: Watch, batch: Batch) -> None:
    suspect = state.suspects.by_uid.get(parent_uid)
    if suspect is None:
        return
    if probe.uid == suspect.uid:
        cycles.fail(state, suspect, batch)
        return
    # It may be the lowest member itself.
    state.old_probes.relay(suspect, replace(probe, job_id=suspect.job_id, uid=suspect.uid))
    if probe.uid < suspect.uid:
        state.old_probes.relay(suspect, probe)


def send_due(state: State, batch: Batch) -> None:
    for suspect, probe in state.old_probes.take_relays(batch.now_ms):
        for parent_id in suspect.unproven:
            batch.send(RESCHEDULER, parent_id, replace(probe, parent_id=parent_id))
