"""Tells a story to the real cores in virtual time."""

import json
from datetime import datetime

from klamm.local.scripted import START_MS
from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario
from klamm_schemas.topics import EVENTS

ONE_NODE = [{"name": "n", "resources": {"cpu": 64}}]


def submit(job_id, at=0, duration=1, runs=None, **job):
    command = {"type": "submit", "job": {"id": job_id, "command": "x", **job}}
    return {"at": at, "command": command, "duration": duration, "runs": runs or {}}


def order(verb, job_id, at, **fields):
    return {"at": at, "command": {"type": verb, "id": job_id, **fields}}


def queue(name, at=0, cpu=None, **fields):
    quota = {} if cpu is None else {"cpu": {"nominal": cpu}}
    definition = {"name": name, "quota": quota, **fields}
    return {"at": at, "command": {"type": "apply_queue", "queue": definition}}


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
        self.simulation.play()
        self.jobs = self.simulation.view.statuses()

    def __getitem__(self, job_id):
        (job,) = (job for job in self.jobs if job.id == job_id)
        return job

    def starts(self, job_id):
        return [seconds(a.started_at) for a in self[job_id].attempts if a.started_at]

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def types(self):
        return [event["type"] for event in self.events]
