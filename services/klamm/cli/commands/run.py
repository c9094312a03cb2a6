"""`klamm run` runs jobs on this machine, with no cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.options import (
    AsJson,
    AsPipeline,
    Files,
)
from klamm.cli.submitting.flags import Given, with_job_flags
from klamm.errors import BadInputError, KlammError

if TYPE_CHECKING:
    from klamm_schemas.status import JobResults

app = typer.Typer()


@app.command()
@with_job_flags
def run(
    context: typer.Context,
    flags: Given,
    files: Files = None,
    as_pipeline: AsPipeline = False,
    as_json: AsJson = False,
    ignore_image: Annotated[
        bool, typer.Option("--ignore-image", help="Run jobs that name an image on this host.")
    ] = False,
    results_file: Annotated[
        Path | None,
        typer.Option("--results", metavar="FILE.csv", help="Write the job's results, as CSV."),
    ] = None,
) -> None:
    """Run jobs here to their end, with no broker.

    It takes the flags of `klamm submit`, and runs the jobs of a schedule once. It exits with 0 if
    all succeeded, 1 if not, and 2 for bad input or a job that can never start here.
    KLAMM_NODE_RESOURCES=cpu=8,gpu=1 overrides what this machine is found to have.

    \b
    klamm run jobs.yaml
    klamm run -- python train.py
    klamm run --each rows.csv --results results.csv -- ./train.sh
    """
    import asyncio
    from functools import cache

    from klamm.cli.render.run import RunConsole, print_run_json
    from klamm.cli.render.text import print_note
    from klamm.cli.submitting.near_names import warn_without_cluster
    from klamm.cli.submitting.work import read_work
    from klamm.client.login import login_name
    from klamm.executor.host import runs_containers
    from klamm.executor.node import NodeSettings, local_node
    from klamm.executor.settings import DriverSettings
    from klamm.files.jobs import Images
    from klamm.local.embedded import EmbeddedRun
    from klamm_schemas.status import FINAL_STATES, state_of_run

    settings = DriverSettings.load()
    if "kubernetes" in settings.drivers:
        raise BadInputError("KLAMM_DRIVERS: `klamm run` runs jobs here, never on Kubernetes")
    has_engine = cache(lambda: runs_containers(settings))
    images: Images = "ignore" if ignore_image else "here"
    work = read_work(files, context.obj, flags, images, has_engine, as_pipeline=as_pipeline)
    if not work.jobs:
        raise BadInputError(f"{', '.join(files or [])}: there is no job to run")
    login = login_name()
    jobs = [job.model_copy(update={"user": job.user or login}) for job in work.jobs]
    ids = {job.id for job in jobs}
    for job in jobs:
        if missing := [parent for parent in job.parents if parent not in ids]:
            is_flag = missing[0] in flags.get("--after", ())
            where = "--after" if is_flag else f"job {job.id}: depends_on"
            raise BadInputError(f"{where}: {missing[0]} is not among these jobs")

    if results_file:
        _check_results_file(results_file, len(jobs), [*(files or ()), *flags.get("--each", ())])

    node = local_node(NodeSettings.load())
    warn_without_cluster(jobs, work.definitions, dict(node.resources_milli))
    console = RunConsole({str(job.id): job.index_count for job in jobs}, keep_stdout=as_json)
    embedded = EmbeddedRun(node, settings, console)
    try:
        statuses = asyncio.run(embedded.run(jobs, work.definitions))
    finally:
        console.close()
    view, asking = embedded.view, {job.id for job in jobs if job.resources}
    for status in statuses:
        results = view.results(status.uid).results if view.has_results(status.uid) else []
        console.summary(status, results, asks=status.id in asking)
    if as_json:
        print_run_json(statuses, [view.results(status.uid).results for status in statuses])
    if results_file and statuses:
        _write_results(results_file, view.results(statuses[0].uid))
    stuck = [status for status in statuses if status.state not in FINAL_STATES]
    for status in stuck:
        print_note(f"error: job {status.id} can never start here: it {status.message}")
    if embedded.stopped_by:
        raise typer.Exit(128 + embedded.stopped_by)
    if stuck or embedded.was_refused:
        raise typer.Exit(2)
    if state_of_run((status.state, status.reason) for status in statuses) != "succeeded":
        raise typer.Exit(1)


def _check_results_file(path: Path, job_count: int, inputs: list[str]) -> None:
    """Before anything runs, since the results are gone once the command ends."""
    if job_count > 1:
        raise BadInputError(f"--results: takes one job, not {job_count}; --json has each one's")
    try:
        path.open("ab").close()
    except OSError as error:
        raise BadInputError(f"--results: {path}: {error.strerror}") from None
    if any(name != "-" and path.samefile(name) for name in inputs):
        raise BadInputError(f"--results: would overwrite {path}, which the job is read from")


def _write_results(path: Path, results: "JobResults") -> None:
    from klamm.cli.render.results import results_csv, results_notes
    from klamm.cli.render.text import print_note

    try:
        path.write_bytes(results_csv(results.results))
    except OSError as error:
        raise KlammError(f"--results: {path}: {error.strerror}") from None
    for note in results_notes(results):
        print_note(note)
