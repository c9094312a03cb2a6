"""`klamm simulate` plays a scenario in virtual time."""

from pathlib import Path
from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    Files,
    read_duration,
)
from klamm.errors import BadInputError

app = typer.Typer()


@app.command()
def simulate(
    files: Files = None,
    nodes: Annotated[list[str] | None, typer.Option(metavar="CSV", help="More nodes.")] = None,
    jobs: Annotated[
        list[str] | None,
        typer.Option(metavar="CSV|SWF", help="More jobs: a table, or a log as .swf or .swf.gz."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 7d.")
    ] = None,
    plot_file: Annotated[
        Path | None, typer.Option("--plot", metavar="SVG", help="Draw use and waits over time.")
    ] = None,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="JSON", help="Save the report's figures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play a scenario in virtual time, through the real services' logic.

    The files hold a scenario, queues and schedules. It reports utilisation, waits, slowdown and
    preemptions.

    \b
    klamm simulate examples/scenario.yaml
    klamm simulate examples/queues.yaml --nodes examples/nodes.csv --jobs examples/jobs.csv
    klamm simulate --jobs examples/log.swf
    """
    import sys

    from pydantic_core import to_json

    from klamm.cli.render.plot import plot
    from klamm.cli.render.simulate import jobs_page, report_page
    from klamm.cli.render.text import print_json, print_note
    from klamm.files.scenarios import read_scenario
    from klamm.local.report import report_of
    from klamm.local.simulation import Simulation
    from klamm.wording.explain import explanation_page

    length = None if until is None else read_duration("--until", until)
    scenario = read_scenario(files or [], nodes or [], jobs or [], print_note, length)
    simulation = Simulation(scenario)
    simulation.play()
    for refusal in simulation.refusals:
        print_note(refusal)
    for explanation in simulation.explanations:
        print_note(explanation_page(explanation) + "\n")
    played = simulation.view.statuses_with_resources()
    statuses, report = [status for status, _ in played], report_of(scenario, played)
    if as_json:
        print_json({"jobs": statuses})
    else:
        print(jobs_page(statuses))
        print(report_page(report, with_bars=sys.stdout.encoding.lower() == "utf-8"))
    if report_file:
        _write(report_file, to_json(report).decode() + "\n")
    if plot_file:
        _write(plot_file, plot(report))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None
