"""Replays a machine's log through the real cores, in virtual time."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from benchmarks.easy import limit_of
from klamm.executor.driver import Task
from klamm.files.swf import LoggedJob, step_of
from klamm.local.scripted import START_MS, ScriptedOutcome
from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario, Step


class Setup(NamedTuple):
    has_limits: bool
    """Whether the users' limits become timeouts."""
    has_quota: bool
    """Whether the queue's quota equals the nodes, so that admission decides."""


class Replayed(NamedTuple):
    waits_s: dict[int, float]
    """By job number."""
    estimates_s: dict[int, float | None]
    """The wait that `explain` foretold just after the submit, for those asked that had to wait."""


class _Timed(Simulation):
    """Notes when each job starts, which is cheaper than building the status of every attempt."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.starts_s: dict[str, float] = {}

    def _script(self, task: Task) -> ScriptedOutcome:
        # Of a gang that had to start again, the start that got its work done counts.
        self.starts_s[task.job_id] = (self.timeline.now_ms - START_MS) / 1000
        return super()._script(task)


def replay(
    jobs: Sequence[LoggedJob], processors: int, setup: Setup, explain_every: int
) -> Replayed:
    by_id = {f"job-{job.number}": job for job in jobs}
    quota = {"cpu": {"nominal": processors}} if setup.has_quota else {}
    define = {"type": "apply_queue", "queue": {"name": "default", "quota": quota}}
    steps = [Step.model_validate({"command": define})]
    for position, (job_id, job) in enumerate(by_id.items()):
        steps.append(step_of(job._replace(limit_s=limit_of(job) if setup.has_limits else None)))
        if explain_every > 0 and position % explain_every == 0:
            ask = {"type": "explain", "id": job_id}
            steps.append(Step.model_validate({"at": f"{job.submit_s}s1ms", "command": ask}))
    nodes = [{"name": "node", "count": processors, "resources": {"cpu": 1}}]
    simulation = _Timed(Scenario.model_validate({"nodes": nodes, "steps": steps}))
    simulation.play()
    if stuck := [job_id for job_id in by_id if job_id not in simulation.starts_s]:
        raise RuntimeError(f"{len(stuck)} jobs never started, of which {stuck[0]} is the first")

    waits_s = {job.number: simulation.starts_s[i] - job.submit_s for i, job in by_id.items()}
    estimates_s: dict[int, float | None] = {}
    for explanation in simulation.explanations:
        job, at = by_id[explanation.id], explanation.estimated_start_at
        if waits_s[job.number] > 0:
            estimates_s[job.number] = _seconds(at) - job.submit_s if at else None
    return Replayed(waits_s, estimates_s)


def _seconds(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp() - START_MS / 1000
