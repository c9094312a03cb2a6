"""`klamm usage` shows what each queue has used."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated, Literal

import typer

from klamm.cli.options import (
    AsJson,
    OfQueues,
    connect,
)
from klamm.errors import BadInputError

app = typer.Typer()

_DEFAULT_SPANS = {"hour": "1d", "day": "30d"}


class Split(StrEnum):
    hour = "hour"
    day = "day"
    user = "user"


@app.command()
def usage(
    by: Annotated[
        list[Split] | None,
        typer.Option(help="Hours and days are in UTC. May be repeated, to add user. Default: day."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="The first day, or how far back. Default: 30d, or 1d by hour."),
    ] = None,
    until: Annotated[str | None, typer.Option(help="The last day. Default: today.")] = None,
    queues: OfQueues = None,
    users: Annotated[
        list[str] | None, typer.Option("--user", help="Only this user's. May be repeated.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the resource-hours that each queue's attempts have held on nodes.

    The table has memory in GiB-hours. CSV and JSON have it in byte-hours.

    \b
    klamm usage --by hour --queue research
    klamm usage --by user
    klamm usage --since 2026-01-01 --until 2026-01-31 --csv
    """
    from klamm.cli.render.text import print_json
    from klamm.cli.render.usage import print_csv, usage_table

    if as_csv and as_json:
        raise BadInputError("give either --csv or --json")
    periods = [split for split in by or () if split != Split.user]
    period: Literal["hour", "day"] = "hour" if periods[-1:] == [Split.hour] else "day"
    by_user = Split.user in (by or ()) or bool(users)
    last = _day("--until", until) if until else None
    first = (
        _day("--since", since) if since else _day("--since", _DEFAULT_SPANS[period], back_from=last)
    )
    if last and last < first:
        raise BadInputError(f"--since {first} is after --until {last}")
    found = list(
        connect().usage(
            by=period, since=first, until=last, queue=queues, user=users, by_user=by_user
        )
    )
    if as_json:
        print_json({"usage": found})
    elif as_csv:
        print_csv(found, by_user=by_user)
    else:
        print(usage_table(found, period, by_user=by_user))


def _day(option: str, text: str, back_from: date | None = None) -> date:
    from klamm_schemas.durations import parse_duration

    try:
        if text[-1:].isalpha():
            span = parse_duration(text)
            return back_from - span if back_from else (datetime.now(UTC) - span).date()
        return date.fromisoformat(text)
    except (ValueError, OverflowError):
        raise BadInputError(f"{option}: {text!r} is not a day; write 2026-01-31, or 7d") from None
