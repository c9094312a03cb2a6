"""Tells a story to the real cores in virtual time, and checks the invariants when it is over."""

import json
from datetime import datetime

from klamm.local.scripted import START_MS
from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario
from klamm_schemas.topics import CATALOG, EVENTS
from tests.support.invariants import Invariants

ONE_NODE = [{"name": "n", "resources": {"cpu": 64}}]


def submit(job_id, at=0, duration=1, runs=None, **job):
    command = {"type": "submit", "job": {"id": job_id, "command": "x", **job}}
    return {"at": at, "command": command, "duration": duration, "runs": runs or {}}


def order(verb, job_id, at, **fields):
    return {"at": at, "command": {"type": verb, "id": job_id, **fields}}


def define(kind, name, at=0, **fields):
    return {"at": at, "command": {"type": f"apply_{kind}", kind: {"name": name, **fields}}}


def undefine(kind, name, at):
    return {"at": at, "command": {"type": f"delete_{kind}", "name": name}}


def cpus(nominal, **limits):
    return {"cpu": {"nominal": nominal, **limits}}


def queue(name, at=0, cpu=None, **fields):
    return define("queue", name, at, **{"quota": {} if cpu is None else cpus(cpu), **fields})


def nodes(count=1, name="n", labels=None, taints=None, pool=None, **resources):
    fields = {"labels": labels, "taints": taints, "pool": pool}
    return [{"name": name, "count": count, "resources": resources, **fields}]


def exits(*codes):
    return [{"exit_code": code} for code in codes]


def seconds(instant):
    return round(datetime.fromisoformat(instant).timestamp() - START_MS / 1000, 3)


class Story:
    def __init__(self, *steps, nodes=ONE_NODE, until=None):
        scenario = Scenario.model_validate({"nodes": nodes, "steps": list(steps), "until": until})
        self.simulation = Simulation(scenario)
        self.events = []
        self.simulation.bus.listen(EVENTS, lambda _, value: self.events.append(json.loads(value)))
        self.catalog = {}
        self.simulation.bus.listen(CATALOG, self._note_catalog)
        invariants = Invariants(self.simulation.bus)
        self.simulation.play()
        invariants.check_everything()
        self.jobs = self.simulation.view.statuses()

    def _note_catalog(self, key, value):
        self.catalog.pop(key.decode(), None)
        self.catalog |= {key.decode(): value} if value else {}

    def stored(self, topic):
        return self.simulation.bus.stored[topic.name, 0]

    def __getitem__(self, job_id):
        (job,) = (job for job in self.jobs if job.id == job_id)
        return job

    def starts(self, job_id):
        return [seconds(a.started_at) for a in self[job_id].attempts if a.started_at]

    def states(self, job_id):
        return [attempt.state for attempt in self[job_id].attempts]

    def preempted(self):
        """The ids, once for each attempt."""
        return sorted(j.id for j in self.jobs for a in j.attempts if a.state == "preempted")

    def refusals(self):
        return [event["message"] for event in self.of_type("rejected")]

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def types(self):
        return [event["type"] for event in self.events]
