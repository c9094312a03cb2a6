"""Sending commands, and telling the user what came of them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from klamm.cli.render.text import print_json, print_note, span
from klamm.client.blocking import Client
from klamm_schemas.result import Result


def send(client: Client, commands: Sequence[dict[str, Any]], *, quiet: bool) -> list[Result]:
    results = []
    for result in client.send(commands):
        results.append(result)
        print_result(result, quiet=quiet)
    return results


def print_result(result: Result, *, quiet: bool, is_repeat: bool = False) -> None:
    """With `is_repeat`, a duplicate is most likely the caller's own job."""
    subject = result.job_id or result.run_id or result.name or result.queue or result.node or "node"
    if result.type == "pending":
        print_note(f"{subject}: Kafka has the command, but no service has answered yet")
        if result.message:
            print_note(f"{subject}: {result.message}")
    elif exit_code_of([result]):
        print_note(f"error: {result.message}")
    elif not quiet:
        kind, _, what = result.type.rpartition("_")
        following = f"; its next run is at {result.next_at}" if result.next_at else ""
        if result.nodes > 1:
            subject += f" and {result.nodes - 1} more"
        if result.drain_at:
            what = f"will be drained at {result.drain_at}"
        print(f"{kind} {subject} {what}{following}".lstrip(), flush=True)
    if result.type == "duplicate" and not is_repeat and (note := _nothing_ran(result)):
        print_note(f"{subject}: {note}")


def _nothing_ran(duplicate: Result) -> str | None:
    if duplicate.finished_at is None:
        state = f" and is {duplicate.state}" if duplicate.state else ""
        note = f"nothing new was started, since this job exists{state}"
        return None if duplicate.spec_differs else note
    age_s = (datetime.now(UTC) - datetime.fromisoformat(duplicate.finished_at)).total_seconds()
    when = f"{duplicate.finished_at}, {span(max(1, round(age_s)))} ago"
    note = f"nothing ran, since a job with this id already finished ({duplicate.state}) at {when}"
    if duplicate.spec_differs:
        return note
    return (
        f"{note}\nTo run it again: klamm rerun {duplicate.job_id}, or submit it with another --id"
    )


def exit_code_of(results: Sequence[Result]) -> int:
    if any(result.spec_differs for result in results):
        return 2
    if any(result.type in ("rejected", "not_found", "run_skipped") for result in results):
        return 1
    return 0


def send_and_print(client: Client, commands: Sequence[dict[str, Any]], *, as_json: bool) -> int:
    results = send(client, commands, quiet=as_json)
    if as_json:
        print_json({"results": results})
    return exit_code_of(results)
