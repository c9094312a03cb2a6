"""Reads all that the user gave, so that nothing is sent unless everything is right."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from klamm.cli.render.text import count_of, print_note
from klamm.cli.submitting.attaching import Attacher
from klamm.cli.submitting.flags import Given
from klamm.cli.submitting.overrides import Overrides
from klamm.errors import BadInputError
from klamm.files.jobs import Contents, Images, for_this_machine, read_files
from klamm.files.scripts import is_script_name
from klamm_schemas.forms import describe, printable
from klamm_schemas.ids import made_up_id
from klamm_schemas.job import Job
from klamm_schemas.pipeline import Pipeline
from klamm_schemas.queue import Definition
from klamm_schemas.schedule import Schedule

_PATH_WITH_SPACES = re.compile(r"/[\w./+-]*(( \w[\w.+-]*)+/[\w./+-]+)+")
"""Each is within a folder's name, as in `/shared/my project/run`."""
_LONGEST_STEM = 50


class Work(NamedTuple):
    jobs: list[Job]
    definitions: list[Definition]
    without_scripts: dict[str | None, Job]
    """By id: the jobs that got a script unasked, as they were before."""
    schedules: list[Schedule]
    run_id: str | None = None
    """Of the pipeline that the jobs make up."""


def read_work(
    files: list[str] | None,
    command_line: list[str] | None,
    flags: Given,
    images: Images = "keep",
    runs_containers: Callable[[], bool] = lambda: False,
    *,
    as_pipeline: bool = False,
) -> Work:
    """Returns the jobs and definitions in the files, or the one job that follows `--`."""
    if bool(files) == bool(command_line):
        raise BadInputError("give either files, or a command after --")
    if as_pipeline and not files:
        raise BadInputError("--pipeline: takes files of jobs, not a command")
    run_id = None
    if as_pipeline and files:
        flags = dict(flags)
        run_id = flags.pop("--id") if "--id" in flags else _made_up_run_id(files[0])
    notes: list[str] = []
    overrides = Overrides(flags, notes.append)
    attacher = Attacher(
        flags.get("--file", []), notes.append, is_local=images != "keep", may_refuse=not files
    )
    if command_line:
        job = overrides.new_job({"id": made_up_id(), "command": _command_of(command_line)})
        try:
            if job.image and images != "keep":
                job = for_this_machine(job, images, False, runs_containers)
        except ValidationError as error:
            raise overrides.refusal(error) from None
        contents = Contents([job])
    else:
        contents = _read_files(files or [], flags, overrides, images, runs_containers, as_pipeline)

    notes += contents.notices
    if run_id is not None:
        contents.jobs = _jobs_of_run(run_id, contents.jobs)

    work = Work([], contents.definitions, {}, [*map(with_scripts, contents.schedules)], run_id)
    for job in map(attacher.with_files, contents.jobs):
        work.jobs.append(attacher.with_scripts(job))
        if work.jobs[-1] is not job:
            work.without_scripts[job.id] = job
        if "--each" in flags:
            notes += _notes_on_rows(job, flags["--each"][0])
    for note in dict.fromkeys(notes):
        print_note(printable(note))
    return work


def with_scripts(schedule: Schedule) -> Schedule:
    """As each of its jobs would be submitted from this folder."""
    attacher = Attacher(
        [], lambda note: print_note(printable(note)), is_local=False, may_refuse=False
    )
    jobs = [attacher.with_scripts(job) for job in schedule.templates]
    return schedule.model_copy(update={"job": jobs[0]} if schedule.job else {"jobs": jobs})


def _made_up_run_id(file_name: str) -> str:
    stem = re.sub(r"\W+", "-", Path(file_name).stem)[:_LONGEST_STEM].strip("-")
    return made_up_id(f"{stem or 'pipeline'}-")


def _jobs_of_run(run_id: str, jobs: list[Job]) -> list[Job]:
    # A file may hold one job twice, as it may without the flag.
    stages = list({job.id: job for job in jobs}.values())
    try:
        return Pipeline(id=run_id, jobs=stages).jobs_to_submit()
    except ValidationError as error:
        raise BadInputError(f"--pipeline: {describe(error)}") from None


def _command_of(words: list[str]) -> str | list[str]:
    """A whole line in one pair of quotes is meant for a shell."""
    first, *rest = words
    is_line = not rest and re.search(r"[\s;|&<>]", first) and not _is_program(first)
    return first if is_line else words


def _is_program(text: str) -> bool:
    """Whether it is one path that has spaces in it, and that perhaps only the nodes have."""
    if shutil.which(text) or ("/" in text and os.access(text, os.F_OK)):
        return True
    if not _PATH_WITH_SPACES.fullmatch(text):
        return False
    first = text.split()[0]
    return not is_script_name(first) and not shutil.which(first)


def _read_files(
    names: list[str],
    flags: Given,
    overrides: Overrides,
    images: Images,
    runs_containers: Callable[[], bool],
    needs_ids: bool,
) -> Contents:
    seen: list[Job] = []

    def change(job: Job) -> Job:
        if "--id" in flags and seen:
            raise BadInputError(f"--id: names one job, and {', '.join(names)} holds several")
        seen.append(job)
        return overrides.changed(job)

    try:
        contents = read_files(
            names,
            images=images,
            runs_containers=runs_containers,
            change=change,
            needs_ids=needs_ids,
        )
    except BadInputError as error:
        is_program = not os.access(names[0], os.F_OK) and shutil.which(names[0])
        if not is_program and not is_script_name(names[0]):
            raise
        words = names if is_program or "/" in names[0] else [f"./{names[0]}", *names[1:]]
        advice = f"to run it as a command, put it after two dashes: -- {' '.join(words)}"
        raise BadInputError(f"{str(error).splitlines()[0]}\n{printable(advice)}") from None
    if contents.scenarios:
        raise BadInputError(f"{', '.join(names)}: a scenario is for `klamm simulate`")
    if flags and not contents.jobs:
        raise BadInputError(f"{', '.join(flags)}: {', '.join(names)} holds no job")
    return contents


def _notes_on_rows(job: Job, name: str) -> Iterator[str]:
    columns = (job.each or [{}])[0]
    # No reader can tell every title from a header, so the user is shown what was taken for one.
    yield f"{name}: {count_of(job.index_count, 'row', 'rows')} of {', '.join(columns)}"
    if "PATH" in columns:
        yield "warning: the column PATH replaces the list of folders in which programs are found"
    if isinstance(job.command, list) and not any(re.fullmatch("-[a-z]*c", w) for w in job.command):
        for name in re.findall(r"\$\{?(\w+)", " ".join(job.command)):
            if name in columns:
                yield f"warning: no shell reads this command, so ${name} stays; write '$({name})'"
