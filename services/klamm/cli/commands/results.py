"""`klamm results` prints what a job's indexes left in their result files."""

from typing import Annotated

import typer

from klamm.cli.options import AsJson, JobId, connect
from klamm.errors import BadInputError

app = typer.Typer()


@app.command()
def results(
    job_id: JobId,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print each index that succeeded, with its variables and its $KLAMM_RESULT_FILE.

    A job and its reruns with --failed have one table, whichever of them is named. The table
    shortens long results, and CSV and JSON do not.

    \b
    klamm results sweep-42
    klamm results sweep-42 --csv > results.csv
    """
    from klamm.cli.render.results import print_results_csv, results_notes, results_table
    from klamm.cli.render.text import print_json, print_note

    if as_csv and as_json:
        raise BadInputError("give either --csv or --json")
    found = connect().results(job_id)
    if as_json:
        print_json({"results": found.results})
    elif as_csv:
        print_results_csv(found.results)
    else:
        print(results_table(found.results), flush=True)
    for note in results_notes(found):
        print_note(note)
