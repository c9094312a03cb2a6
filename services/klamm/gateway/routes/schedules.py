"""The routes for schedules."""

import json
from typing import Any

from fastapi import APIRouter, Response

from klamm.errors import NotFoundError
from klamm.gateway.openapi import takes
from klamm.gateway.roles import controls
from klamm.gateway.routes.parameters import Body, Caller, Cluster, DefaultUser, DryRun, as_json
from klamm.gateway.routes.sending import Send, answers
from klamm.gateway.specs import hide_values
from klamm_schemas.commands import ScheduleVerb
from klamm_schemas.forms import printable
from klamm_schemas.headers import USER
from klamm_schemas.status import ScheduleList

router = APIRouter(tags=["schedules"])


@router.post("/schedules", openapi_extra=takes("Schedule"), **answers())
async def apply_schedule(
    send: Send, body: Body, user: DefaultUser, dry_run: DryRun = False
) -> Response:
    """Create a schedule, or replace its definition. A CronJob manifest is taken too."""
    command = {"type": "apply_schedule", "schedule": body}
    return await send(command, dry_run=dry_run, headers={USER: user})


@router.get("/schedules", response_model=ScheduleList)
async def list_schedules(cluster: Cluster) -> Response:
    """Each schedule, with its next time and the outcome of its last run."""
    return as_json(ScheduleList(schedules=await cluster.store.all_schedules()))


@router.get("/schedules/{name}/spec", response_model=dict[str, Any])
async def schedule_spec(cluster: Cluster, token: Caller, name: str) -> Response:
    """The schedule as it was applied.

    The values of `env` and `files` are null unless the token may control the schedule.
    """
    schedules = await cluster.store.schedules()
    submitted = await schedules.submitted(name)
    if submitted is None:
        raise _no_schedule(name)
    schedule = {"type": "schedule"} | json.loads(submitted.schedule)
    jobs = schedule.get("jobs") or [schedule["job"]]
    # From the text itself, since the schedule's other record may be of another revision.
    targets = [(job.get("queue", "default"), job.get("namespace")) for job in jobs]
    if await cluster.store.hides_any(targets):
        raise _no_schedule(name)
    queues = await cluster.store.resolve(targets)
    if not all(controls(token, queue, submitted.user) for queue in queues):
        for job in jobs:
            hide_values(job)
    return as_json(schedule)


@router.post("/schedules/{name}/{verb}", **answers())
async def control_schedule(send: Send, name: str, verb: ScheduleVerb) -> Response:
    """Pause, resume or delete a schedule, or trigger a run of it now."""
    return await send({"type": f"{verb}_schedule", "name": name})


@router.delete("/schedules/{name}", **answers())
async def delete_schedule(send: Send, name: str) -> Response:
    """Delete a schedule. The jobs that it has started go on."""
    return await control_schedule(send, name, "delete")


def _no_schedule(name: str) -> NotFoundError:
    return NotFoundError(f"there is no schedule {printable(name)}")
