"""The commands for what has happened: events, dead letters and usage."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated

import typer

from klamm.cli.completion import job_ids
from klamm.cli.options import AsJson, OfQueue, WithLabels, connect, read_duration, read_labels
from klamm.errors import BadInputError

app = typer.Typer()

_DEFAULT_SPANS = {"hour": "1d", "day": "30d"}


class Period(StrEnum):
    hour = "hour"
    day = "day"


@app.command()
def events(
    job: Annotated[
        str | None, typer.Option(metavar="ID", help="Only of this job.", autocompletion=job_ids)
    ] = None,
    queue: OfQueue = None,
    labels: WithLabels = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Only of this type. May be repeated.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="How far back. Default: 1h, or 0s with --follow.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each as a line of JSON.")] = False,
) -> None:
    """Print events. Those of one job are in order. Answers to `explain` need --type.

    \b
    klamm events --job sweep-42
    klamm events --follow --queue research --type finished
    """
    from pydantic_core import to_json

    from klamm.cli.render.text import event_line

    since = since or (None if follow else "1h")
    for event, _ in connect().events(
        job=job,
        queue=queue,
        labels=read_labels(labels),
        types=types or (),
        since=datetime.now(UTC) - read_duration("--since", since) if since else None,
        follow=follow,
    ):
        if event.type == "explained" and not types:
            continue
        line = to_json(event, ensure_ascii=True).decode() if as_json else event_line(event)
        print(line, flush=True)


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

    from klamm.cli.render.text import print_json, say, table

    found = connect().dead_letters()
    letters = list(islice(found, limit))
    if as_json:
        print_json({"dead_letters": letters})
        return
    rows = [(d.time, f"{d.topic}/{d.partition}@{d.offset}", d.key, d.cause) for d in letters]
    print(table(("TIME", "RECORD", "KEY", "CAUSE"), rows))
    if next(found, None):
        say("... and older ones; raise --limit to see them")


@app.command()
def usage(
    by: Annotated[Period, typer.Option(help="In UTC.")] = Period.day,
    since: Annotated[
        str | None,
        typer.Option(help="The first day, or how far back. Default: 30d, or 1d by hour."),
    ] = None,
    until: Annotated[str | None, typer.Option(help="The last day. Default: today.")] = None,
    queue: OfQueue = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the resource-hours that each queue's attempts have held on nodes.

    The table has memory in GiB-hours. CSV and JSON have it in byte-hours.

    \b
    klamm usage --by hour --queue research
    klamm usage --since 2026-01-01 --until 2026-01-31 --csv
    """
    from klamm.cli.render.text import print_json
    from klamm.cli.render.usage import print_csv, usage_table

    if as_csv and as_json:
        raise BadInputError("give either --csv or --json")
    last = _day("--until", until) if until else None
    first = _day("--since", since or _DEFAULT_SPANS[by], None if since else last)
    if last and last < first:
        raise BadInputError(f"--since {first} is after --until {last}")
    found = list(connect().usage(by=by.value, since=first, until=last, queue=queue))
    if as_json:
        print_json({"usage": found})
    elif as_csv:
        print_csv(found)
    else:
        print(usage_table(found, by.value))


def _day(option: str, text: str, back_from: date | None = None) -> date:
    from klamm_schemas.durations import parse_duration

    try:
        if text[-1:].isalpha():
            span = parse_duration(text)
            return back_from - span if back_from else (datetime.now(UTC) - span).date()
        return date.fromisoformat(text)
    except (ValueError, OverflowError):
        raise BadInputError(f"{option}: {text!r} is not a day; write 2026-01-31, or 7d") from None
