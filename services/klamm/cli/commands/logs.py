"""`klamm logs` prints an attempt's output."""

from collections.abc import Iterable
from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)

app = typer.Typer()


@app.command()
def logs(
    job_id: JobId,
    index: Annotated[int, typer.Option(min=0, help="Whose output to show.")] = 0,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more until the attempt ends.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print an attempt's output, even if its node is gone.

    With --json and --follow, each piece is a line of JSON.

    \b
    klamm logs sweep-42 --index 3 --follow
    """
    import json
    import sys

    client = connect()
    pieces: Iterable[str]
    if follow:
        pieces = client.follow_logs(job_id, index=index, attempt=attempt)
    else:
        pieces = [client.logs(job_id, index=index, attempt=attempt)]
    for text in pieces:
        shown = json.dumps({"id": job_id, "index": index, "text": text}) + "\n" if as_json else text
        sys.stdout.buffer.write(shown.encode())
        sys.stdout.buffer.flush()
