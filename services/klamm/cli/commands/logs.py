"""`klamm logs` prints the output of one index, or of many."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.options import AsJson, JobId, connect
from klamm.errors import BadInputError, NotFoundError

if TYPE_CHECKING:
    from klamm_schemas.status import LogPage, LogStream

app = typer.Typer()


@app.command()
def logs(
    job_id: JobId,
    indexes: Annotated[
        list[str] | None,
        typer.Option("--index", help="Whose output to show, such as 3, 0-5 or 1,4. Default: 0."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Show that of every index.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    stdout: Annotated[bool, typer.Option("--stdout", help="Only standard output.")] = False,
    stderr: Annotated[bool, typer.Option("--stderr", help="Only standard error.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more until the attempts end.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print what a job's attempts wrote, even if their nodes are gone.

    For several indexes, each line starts with its index, and --follow goes on into their retries.
    With --json and --follow, each piece is a line of JSON.

    \b
    klamm logs sweep-42 --index 3 --follow
    klamm logs sweep-42 --index 0-5
    klamm logs sweep-42 --all --stderr
    """
    from klamm.cli.render.logs import prefixed

    if every and indexes:
        raise BadInputError("give either --index or --all")
    stream: LogStream | None = None
    if stdout != stderr:
        stream = "stdout" if stdout else "stderr"
    wanted = None if every else _index_set(indexes or ["0"])
    client = connect()
    pieces: Iterable[str]
    if wanted and wanted.isdecimal() and not any("-" in text for text in indexes or ()):
        index = int(wanted)
        if follow:
            pieces = client.follow_logs(job_id, index=index, attempt=attempt, stream=stream)
        else:
            pieces = [client.logs(job_id, index=index, attempt=attempt, stream=stream)]
        if as_json:
            pieces = (_line({"id": job_id, "index": index, "text": text}) for text in pieces)
    else:
        found = client.log_pages(
            job_id, indexes=wanted, attempt=attempt, stream=stream, follow=follow
        )
        pages = _at_least_one(found, job_id, wanted, attempt)
        pieces = _as_json(job_id, pages, follow) if as_json else prefixed(pages, is_live=follow)
    for text in pieces:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def _index_set(texts: list[str]) -> str:
    """Joins sets, whose parts may come in any order."""
    from klamm_schemas.forms import describe
    from klamm_schemas.index_sets import format_index_set, parse_index_set

    try:
        parts = sorted(parse_index_set(part)[0] for text in texts for part in text.split(","))
    except ValueError as error:
        raise BadInputError(f"--index: {describe(error)}") from None
    intervals, highest = [], -1
    for first, last in parts:
        if last > highest:
            intervals.append((max(first, highest + 1), last))
            highest = last
    return format_index_set(intervals)


def _at_least_one(
    pages: Iterable["LogPage"], job_id: str, indexes: str | None, attempt: int | None
) -> Iterable["LogPage"]:
    page = None
    for page in pages:
        yield page
    if page is None:
        which = f"index {indexes} of job {job_id}" if indexes else f"job {job_id}"
        what = f"attempt {attempt}" if attempt else "attempt"
        raise NotFoundError(f"no {what} of {which} has started")


def _as_json(job_id: str, pages: Iterable["LogPage"], follow: bool) -> Iterable[str]:
    if follow:
        for page in (page for page in pages if page.text):
            entry = {"index": page.index, "attempt": page.number, "text": page.text}
            yield _line({"id": job_id, **entry})
        return
    texts: dict[tuple[int, int], str] = {}
    for page in pages:
        texts[page.index, page.number] = texts.get((page.index, page.number), "") + page.text
    entries = [{"index": i, "attempt": n, "text": text} for (i, n), text in texts.items()]
    yield _line({"id": job_id, "logs": entries})


def _line(value: object) -> str:
    return json.dumps(value) + "\n"
