"""Arguments and options that several commands share, and what they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.completion import job_ids, queue_names
from klamm.errors import BadInputError

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from klamm.client.blocking import Client

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="YAML or JSON; - is standard input."),
]
JobId = Annotated[str, typer.Argument(metavar="ID", autocompletion=job_ids)]
JobIds = Annotated[list[str], typer.Argument(metavar="ID...", autocompletion=job_ids)]
AnyJobIds = Annotated[list[str] | None, typer.Argument(metavar="[ID...]", autocompletion=job_ids)]
OfQueues = Annotated[
    list[str] | None,
    typer.Option(
        "--queue", help="Only of this queue. May be repeated.", autocompletion=queue_names
    ),
]
OfUsers = Annotated[
    list[str] | None, typer.Option("--user", help="Only of this user. May be repeated.")
]
InStates = Annotated[
    list[str] | None, typer.Option("--state", help="Only in this state. May be repeated.")
]
AsPipeline = Annotated[
    bool,
    typer.Option(
        "--pipeline", help="Make the jobs a new run, with its id before theirs. --id names the run."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
WithLabels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Only with this label. May be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, alone, on standard output.")]
Directory = Annotated[
    Path | None,
    typer.Option("--dir", help="The cluster's folder. Default: KLAMM_DIR, or one for this user."),
]


def connect() -> "Client":
    from klamm.client.blocking import Client

    return Client()


def read_labels(texts: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or []]
    labels = {name: value for name, _, value in pairs}
    if not all(equals for _, equals, _ in pairs) or len(labels) < len(set(pairs)):
        raise BadInputError("--label: write name=value, with one value for each name")
    return labels


def read_duration(option: str, text: str) -> "timedelta":
    from klamm_schemas.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadInputError(f"{option}: {error}") from None


def read_time(option: str, text: str, *, is_ahead: bool = False) -> "datetime":
    """Reads a duration back or ahead from now, or an ISO time, local unless it names a zone."""
    from contextlib import suppress
    from datetime import UTC, datetime

    from klamm_schemas.durations import parse_duration
    from klamm_schemas.forms import printable

    # First, since 20260131 is also a number of seconds.
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip().upper()).astimezone(UTC)
    with suppress(ValueError):
        return datetime.now(UTC) + parse_duration(text) * (1 if is_ahead else -1)
    examples = "90m, 7d, 2026-01-31 or 2026-01-31T08:00Z"
    raise BadInputError(f"{option}: {printable(text)!r} is not a time; write {examples}")
