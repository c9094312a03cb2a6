"""`klamm dead-letters` lists the records that Klamm could not use."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    connect,
)

app = typer.Typer()


@app.command("dead-letters")
def dead_letters(
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the records on Kafka that could not be used, with their causes. The newest first.

    \b
    klamm dead-letters
    klamm dead-letters --limit 1 --json | jq -r '.dead_letters[0].value'
    """
    from itertools import islice

    from klamm.cli.render.text import print_json, print_note, table

    found = connect().dead_letters()
    letters = list(islice(found, limit))
    if as_json:
        print_json({"dead_letters": letters})
        return
    rows = [(d.time, f"{d.topic}/{d.partition}@{d.offset}", d.key, d.cause) for d in letters]
    print(table(("TIME", "RECORD", "KEY", "CAUSE"), rows))
    if next(found, None):
        print_note("... and older ones; raise --limit to see them")
