"""The calls for schedules."""

from collections.abc import Mapping
from typing import Any

from klamm.client.commands import send_one
from klamm.client.references import path_in
from klamm.client.steps import Steps, get
from klamm_schemas.result import Result
from klamm_schemas.status import ScheduleList, ScheduleStatus


def apply_schedule(schedule: Mapping[str, Any] | None = None, /, **fields: Any) -> Steps[Result]:
    """Create a schedule or replace its definition, given as a mapping, as keywords or both."""
    return send_one({"type": "apply_schedule", "schedule": {**(schedule or {}), **fields}})


def delete_schedule(name: str) -> Steps[Result]:
    """Delete a schedule. The jobs that it has started go on."""
    return send_one({"type": "delete_schedule", "name": name})


def pause_schedule(name: str) -> Steps[Result]:
    """Keep a schedule from starting runs by itself."""
    return send_one({"type": "pause_schedule", "name": name})


def resume_schedule(name: str) -> Steps[Result]:
    """Let a schedule go on from now. The times that it has missed are not caught up."""
    return send_one({"type": "resume_schedule", "name": name})


def trigger_schedule(name: str) -> Steps[Result]:
    """Start a run now. Raises `RejectedError` if the schedule's `overlap` skips it."""
    return send_one({"type": "trigger_schedule", "name": name})


def schedules() -> Steps[list[ScheduleStatus]]:
    """Each schedule, with its next time and the outcome of its last run."""
    return (yield from get(ScheduleList, "/v1/schedules")).schedules


def schedule_spec(name: str) -> Steps[dict[str, Any]]:
    """A schedule as it was applied, which `apply_schedule` accepts."""
    return get(dict[str, Any], f"{path_in('schedules', name)}/spec")
