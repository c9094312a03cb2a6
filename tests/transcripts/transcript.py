"""Writes down who tells whom what in a simulation, without what only sets the scene."""

import json

from klamm.local.scripted import START_MS
from klamm.runtime.core import SERVICES
from klamm.runtime.partition import messages_in
from klamm_schemas.codec import decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.cycles import Ancestry, AskAncestry, Probe
from klamm_schemas.private.leases import Report
from klamm_schemas.private.proposals import PoolChanged, Proof, Propose, WaitingForNodes
from klamm_schemas.topics import COMMANDS, EVENTS, LEASES, REPORTS

SCENERY = (m.Defined, m.NodeKinds, PoolChanged, WaitingForNodes, AskAncestry, Ancestry, Probe)
SHOWN = {
    m.Repeated: ("spec_differs",),
    m.Order: ("verb",),
    m.Watch: ("parent_id",),
    m.Watched: ("parent_id", "state"),
    m.Request: ("epoch", "least", "most"),
    m.Release: ("keep", "most"),
    m.Grant: ("slots", "flavors", "wait"),
    m.Evict: ("slots", "preempt_to", "indexes"),
    Propose: ("attempts",),
    Proof: ("attempts",),
    m.Run: ("spans", "avoid"),
    m.Stop: ("indexes", "state"),
    m.Started: ("index", "node"),
    m.Ended: ("index", "state"),
    m.Withdrawn: ("spans",),
    m.Unschedulable: ("wait",),
}
SHOWN_OF_EVENTS = ("index", "slots", "state", "reason", "due_at")


class Transcript:
    def __init__(self, simulation):
        self._timeline = simulation.timeline
        self._lines = []
        self._shown_ms = None
        self._ids = {}
        bus = simulation.bus
        for service in SERVICES:
            bus.listen(service.inbox, lambda _, value, to=service.name: self._envelope(to, value))
        bus.listen(COMMANDS, self._command)
        bus.listen(EVENTS, self._event)
        bus.listen(LEASES, self._lease)
        bus.listen(REPORTS, self._report)

    def text(self):
        return "\n".join(self._lines) + "\n"

    def _command(self, key, value):
        kind = json.loads(value)["type"]
        if not kind.startswith("apply_"):
            self._add("user", "deduper", key.decode(), kind)

    def _envelope(self, receiver, value):
        envelope = decode(m.Envelope, value)
        sender = envelope.sender.partition("/")[0]
        for message in messages_in(envelope):
            if isinstance(message, m.Create):
                self._ids[message.uid] = message.submission.job_id
            if not isinstance(message, SCENERY):
                uid = m.uid_of_node_watch(getattr(message, "uid", None) or message.key)
                fields = {name: getattr(message, name) for name in SHOWN.get(type(message), ())}
                self._add(sender, receiver, self._ids[uid], type(message).__name__, fields)

    def _event(self, key, value):
        event = json.loads(value)
        if event["job_id"]:
            fields = {name: event.get(name) for name in SHOWN_OF_EVENTS}
            self._add("rescheduler", "events", event["job_id"], event["type"], fields)

    def _lease(self, key, value):
        _, executor, *attempt = key.decode().split("/")
        if len(attempt) == 3:
            uid, index, number = attempt
            what = "lease" if value else "end of lease"
            self._add("scheduler", executor, self._ids[uid], what, {"index": index, "try": number})
        elif not attempt and value and json.loads(value)["lost"]:
            self._add("scheduler", executor, "", "given up as lost")

    def _report(self, key, value):
        report = decode(Report, value)
        for start in report.starts:
            uid, index, _ = start.attempt
            self._add(report.executor, "scheduler", self._ids[uid], "started", {"index": index})
        for end in report.ends:
            uid, index, _ = end.attempt
            self._add(report.executor, "scheduler", self._ids[uid], end.state, {"index": index})

    def _add(self, sender, receiver, job_id, what, fields=None):
        if self._shown_ms != self._timeline.now_ms:
            self._shown_ms = self._timeline.now_ms
            self._lines.append(f"at {(self._shown_ms - START_MS) / 1000:g}s")
        shown = {name: _plain(name, value) for name, value in (fields or {}).items()}
        details = " ".join(f"{name}={value}" for name, value in shown.items() if value)
        self._lines.append(f"  {sender:>11} > {receiver:<11}  {job_id:<8}{what} {details}".rstrip())


def _plain(name, value):
    if value is None:
        return ""
    if isinstance(value, m.Wait):
        return value.reason
    if name == "spans":
        return ",".join(str(a) if a == b else f"{a}-{b}" for a, b, _ in value)
    if isinstance(value, dict):
        return ",".join(value.values())
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)
