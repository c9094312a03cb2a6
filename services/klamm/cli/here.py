"""The commands that need no cluster."""

from typing import Annotated

import typer

from klamm.cli.options import AsJson, Files, read_work
from klamm.runtime.errors import BadInputError

app = typer.Typer()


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

    from klamm.cli.console import RunConsole
    from klamm.cli.show import print_json, say
    from klamm.executor.node import NodeSettings, local_node
    from klamm.local.embedded import EmbeddedRun
    from klamm_schemas.status import FINAL_STATES

    work = read_work(files, context.obj, "ignore" if ignore_image else "refuse")
    if not work.jobs:
        raise BadInputError(f"{', '.join(files or [])}: there is no job to run")
    jobs, ids = work.jobs, {job.id for job in work.jobs}
    for job in jobs:
        if missing := [parent for parent in job.depends_on if parent not in ids]:
            raise BadInputError(f"job {job.id}: depends_on: {missing[0]} is not among these jobs")

    node = local_node(NodeSettings.load())
    console = RunConsole({str(job.id): job.index_count for job in jobs}, keep_stdout=as_json)
    embedded = EmbeddedRun(node, console)
    try:
        statuses = asyncio.run(embedded.run(jobs, work.queues))
    finally:
        console.close()
    if as_json:
        print_json({"jobs": statuses})
    stuck = [status for status in statuses if status.state not in FINAL_STATES]
    for status in stuck:
        say(f"error: job {status.id} can never start here: it {status.message}")
    if embedded.stopped_by:
        raise typer.Exit(128 + embedded.stopped_by)
    raise typer.Exit(2 if stuck else int(any(s.state != "succeeded" for s in statuses)))


@app.command()
def simulate(file: Annotated[str, typer.Argument(metavar="FILE")], as_json: AsJson = False) -> None:
    """Play a scenario in virtual time, through the real services' logic.

    \b
    klamm simulate examples/scenario.yaml
    """
    from klamm.cli.show import jobs_table, print_json, say
    from klamm.client.files import read_files
    from klamm.local.simulation import Simulation

    scenarios = read_files([file], as_scenario=True).scenarios
    if len(scenarios) > 1:
        raise BadInputError(f"{file}: holds {len(scenarios)} scenarios; give one at a time")
    simulation = Simulation(scenarios[0])
    simulation.play()
    for refusal in simulation.refusals:
        say(f"{file}: {refusal}")
    statuses = simulation.view.statuses()
    if as_json:
        print_json({"jobs": statuses})
    else:
        print(jobs_table(statuses))


@app.command()
def validate(files: Annotated[list[str], typer.Argument(metavar="FILE...")]) -> None:
    """Check files of jobs, queues or scenarios. Exits with 2 if anything is wrong."""
    from klamm.client.files import read_files

    contents = read_files(files)
    counts = {
        "job": len(contents.jobs),
        "queue": len(contents.queues),
        "scenario": len(contents.scenarios),
    }
    found = (f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count)
    print(f"valid: {', '.join(found)}")
