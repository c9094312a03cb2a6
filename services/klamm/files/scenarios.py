"""Builds the scenario of `klamm simulate` from its files and its tables of nodes and jobs."""

from collections.abc import Callable
from datetime import timedelta
from itertools import takewhile

from pydantic import ValidationError

from klamm.errors import BadInputError
from klamm.files.jobs import read_files
from klamm.files.swf import is_log, read_log, step_of
from klamm.files.tables import read_jobs, read_nodes
from klamm_schemas.commands import Apply, ApplySchedule, SubmitJob, applying, scheduling
from klamm_schemas.forms import describe
from klamm_schemas.queue import Queue
from klamm_schemas.scenario import Scenario, Step


def read_scenario(
    files: list[str],
    nodes: list[str],
    jobs: list[str],
    note: Callable[[str], None] = lambda _: None,
    until: timedelta | None = None,
) -> Scenario:
    """Definitions in the files apply at the start, after the scenario's own.

    If there are neither definitions nor steps, the queues that the rows name are created.
    If no nodes are given, they come from the header of the first log.
    """
    for name in files:
        if name.lower().endswith((".csv", ".tsv")):
            raise BadInputError(f"{name}: give a table with --nodes or --jobs")
        if is_log(name):
            raise BadInputError(f"{name}: give a log with --jobs")
    contents = read_files(files, as_scenario=True)
    for notice in contents.notices:
        note(notice)
    if len(contents.scenarios) > 1:
        count = len(contents.scenarios)
        raise BadInputError(f"{', '.join(files)}: holds {count} scenarios; give one at a time")
    logs = {name: read_log(name) for name in jobs if is_log(name)}
    if not (contents.scenarios or logs or (nodes and (jobs or contents.schedules))):
        raise BadInputError("give a scenario, or both --nodes and --jobs")
    scenario = contents.scenarios[0] if contents.scenarios else Scenario(steps=[])
    groups = [group for name in nodes for group in read_nodes(name)]
    if logs and not groups and not scenario.nodes:
        groups = [next(iter(logs.values())).nodes()]
    rows: list[Step] = []
    for name in jobs:
        rows += map(step_of, logs[name].jobs) if name in logs else read_jobs(name)
    for log in logs.values():
        if log.never_ran:
            total = log.never_ran + len(log.jobs)
            note(f"{log.name}: left out {log.never_ran} of {total} jobs, which never ran")
    definitions = contents.definitions
    if not definitions and not scenario.steps:
        names = {step.command.job.queue for step in rows if isinstance(step.command, SubmitJob)}
        names |= {job.queue for schedule in contents.schedules for job in schedule.templates}
        definitions = [Queue(name=name) for name in sorted(names)]
    commands = (*applying(definitions), *scheduling(contents.schedules))
    applied = [Step.model_validate({"command": command}) for command in commands]
    until = scenario.until if until is None else until
    if until is None and any(
        isinstance(s.command, ApplySchedule) for s in applied + scenario.steps
    ):
        raise BadInputError("a schedule never ends, so give --until, or `until` in the scenario")
    opening = list(takewhile(lambda step: isinstance(step.command, Apply), scenario.steps))
    try:
        return Scenario.model_validate(
            {
                "nodes": [*scenario.nodes, *groups],
                "until": until,
                "steps": [*opening, *applied, *scenario.steps[len(opening) :], *rows],
            }
        )
    except ValidationError as error:
        raise BadInputError(f"{', '.join(nodes)}: {describe(error)}") from None
