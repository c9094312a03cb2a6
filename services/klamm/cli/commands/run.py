"""The commands that need no cluster."""

from pathlib import Path
from typing import Annotated

import typer

from klamm.cli.options import AsJson, Files, read_work
from klamm.errors import BadInputError

app = typer.Typer()

_JOBS_SHOWN = 30


@app.command()
def run(
    context: typer.Context,
    files: Files = None,
    as_json: AsJson = False,
    ignore_image: Annotated[
        bool, typer.Option("--ignore-image", help="Run jobs that name an image on this host.")
    ] = False,
) -> None:
    """Run jobs here to their end, with no broker.

    Exits with 0 if all succeeded, 1 if not, and 2 for bad input or a job that can never start
    here. KLAMM_NODE_RESOURCES=cpu=8,gpu=1 overrides what this machine is found to have.

    \b
    klamm run jobs.yaml
    klamm run -- python train.py
    """
    import asyncio
    from functools import cache

    from klamm.cli.render.run import RunConsole
    from klamm.cli.render.text import print_json, say
    from klamm.executor.host import runs_containers
    from klamm.executor.node import NodeSettings, local_node
    from klamm.executor.settings import DriverSettings
    from klamm.local.embedded import EmbeddedRun
    from klamm_schemas.status import FINAL_STATES

    settings = DriverSettings.load()
    if "kubernetes" in settings.drivers:
        raise BadInputError("KLAMM_DRIVERS: `klamm run` runs jobs here, never on Kubernetes")
    has_engine = cache(lambda: runs_containers(settings))
    work = read_work(files, context.obj, "ignore" if ignore_image else "here", has_engine)
    if not work.jobs:
        raise BadInputError(f"{', '.join(files or [])}: there is no job to run")
    jobs, ids = work.jobs, {job.id for job in work.jobs}
    for job in jobs:
        if missing := [parent for parent in job.depends_on if parent not in ids]:
            raise BadInputError(f"job {job.id}: depends_on: {missing[0]} is not among these jobs")

    node = local_node(NodeSettings.load())
    console = RunConsole({str(job.id): job.index_count for job in jobs}, keep_stdout=as_json)
    embedded = EmbeddedRun(node, settings, console)
    try:
        statuses = asyncio.run(embedded.run(jobs, work.definitions))
    finally:
        console.close()
    if as_json:
        print_json({"jobs": statuses})
    stuck = [status for status in statuses if status.state not in FINAL_STATES]
    for status in stuck:
        say(f"error: job {status.id} can never start here: it {status.message}")
    if embedded.stopped_by:
        raise typer.Exit(128 + embedded.stopped_by)
    raise typer.Exit(
        2 if stuck or embedded.was_refused else int(any(s.state != "succeeded" for s in statuses))
    )


@app.command()
def simulate(
    files: Files = None,
    nodes: Annotated[list[str] | None, typer.Option(metavar="CSV", help="More nodes.")] = None,
    jobs: Annotated[list[str] | None, typer.Option(metavar="CSV", help="More jobs.")] = None,
    plot_file: Annotated[
        Path | None, typer.Option("--plot", metavar="SVG", help="Draw use and waits over time.")
    ] = None,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="JSON", help="Save the report's figures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play a scenario in virtual time, through the real services' logic.

    The files hold a scenario, queues, or both. It reports utilisation, waits and preemptions.

    \b
    klamm simulate examples/scenario.yaml
    klamm simulate examples/queues.yaml --nodes examples/nodes.csv --jobs examples/jobs.csv
    """
    import sys

    from pydantic_core import to_json

    from klamm.cli.render.explain import explanation_page
    from klamm.cli.render.plot import plot
    from klamm.cli.render.simulate import read_scenario, report_page, write
    from klamm.cli.render.text import jobs_table, print_json, say
    from klamm.local.report import report_of
    from klamm.local.simulation import Simulation

    scenario = read_scenario(files or [], nodes or [], jobs or [])
    simulation = Simulation(scenario)
    simulation.play()
    for refusal in simulation.refusals:
        say(refusal)
    for explanation in simulation.explanations:
        say(explanation_page(explanation) + "\n")
    played = simulation.view.statuses_with_resources()
    statuses, report = [status for status, _ in played], report_of(scenario, played)
    if as_json:
        print_json({"jobs": statuses})
    else:
        is_long = len(statuses) > _JOBS_SHOWN
        shown = [s for s in statuses if s.state != "succeeded" or not is_long][:_JOBS_SHOWN]
        print(jobs_table(shown) + "\n" if shown else "", end="")
        if is_long:
            succeeded = sum(status.state == "succeeded" for status in statuses)
            print(f"{succeeded} of {len(statuses)} jobs succeeded; --json lists them all")
        print("\n" + report_page(report, with_bars=sys.stdout.encoding.lower() == "utf-8"))
    if report_file:
        write(report_file, to_json(report).decode() + "\n")
    if plot_file:
        write(plot_file, plot(report))


@app.command()
def validate(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Check files of jobs, queues or scenarios. Exits with 2 if anything is wrong.

    \b
    klamm validate jobs.yaml queues.yaml
    """
    from collections import Counter

    from klamm.cli.render.text import print_json
    from klamm.files.jobs import read_files

    contents = read_files(files)
    counts = Counter(job=len(contents.jobs))
    counts.update(definition.type for definition in contents.definitions)
    counts.update(scenario=len(contents.scenarios))
    if as_json:
        print_json({"valid": +counts})
        return
    found = (
        f"{count} {kind}{('es' if kind == 'alias' else 's') * (count > 1)}"
        for kind, count in counts.items()
        if count
    )
    print(f"valid: {', '.join(found)}")
