"""Sending one command to jobs that are named by their ids, or chosen by filters."""

import select
import sys
from collections.abc import Mapping
from typing import Any

from klamm.cli.options import connect, read_labels
from klamm.cli.render.text import count_of, print_json, print_note
from klamm.cli.results import exit_code_of, print_result, send_and_print
from klamm.errors import BadInputError
from klamm_schemas.result import Result

_MOST_NAMED = 5
_PIPE_PATIENCE_S = 5


def control(
    verb: str,
    job_ids: list[str] | None,
    filters: Mapping[str, list[str] | None],
    changes: Mapping[str, Any],
    *,
    is_confirmed: bool,
    as_json: bool,
) -> int:
    """`filters` has the values of `queue`, `state`, `user` and `labels`. Returns the exit code."""
    if bool(job_ids) == any(filters.values()):
        queue = "--in-queue" if verb == "update" else "--queue"
        raise BadInputError(f"give either ids, or some of --label, {queue}, --state and --user")
    command = {"type": verb, **changes}
    if job_ids:
        commands = [command | {"id": job_id} for job_id in job_ids]
        return send_and_print(connect(), commands, as_json=as_json)

    query: dict[str, Any] = {name: values or None for name, values in filters.items()}
    query["labels"] = read_labels(filters["labels"])
    query |= {"new_queue" if name == "queue" else name: value for name, value in changes.items()}
    client = connect()
    jobs: list[Result] = getattr(client, f"{verb}_all")(dry_run=True, **query)
    print_note(_describe(verb, jobs))
    if jobs and not is_confirmed and not _agrees(f"{verb.title()} {_counted(jobs)}? [y/N] "):
        print_note("Nothing was done.")
        return 1
    # By their uids, so that it reaches the jobs that were counted and no others.
    results, failures = [], []
    for result in client.send(command | {"id": job.job_id, "uid": job.uid} for job in jobs):
        results.append(result)
        if _came_too_late(verb, result):
            print_note(result.message)
        else:
            print_result(result, quiet=as_json)
            failures += [result] if exit_code_of([result]) else []
    if as_json:
        print_json({"results": results})
    return exit_code_of(failures)


def _describe(verb: str, jobs: list[Result]) -> str:
    if not jobs:
        return f"0 jobs match, so there is nothing to {verb}."
    named = ", ".join(str(job.job_id) for job in jobs[:_MOST_NAMED])
    if len(jobs) > _MOST_NAMED:
        named += f" and {len(jobs) - _MOST_NAMED} more"
    queues = {str(job.queue) for job in jobs}
    where = f"queue {min(queues)}" if len(queues) == 1 else f"{len(queues)} queues"
    return f"{_counted(jobs)} to {verb}, in {where}: {named}"


def _counted(jobs: list[Result]) -> str:
    return count_of(len(jobs), "job", "jobs")


def _agrees(question: str) -> bool:
    """An answer may also come from a pipe, but a script must not hang on one that stays open."""
    print(question, end="", file=sys.stderr, flush=True)
    stdin = sys.stdin
    is_terminal = stdin is not None and stdin.isatty()
    can_read = is_terminal or (stdin and select.select([stdin], [], [], _PIPE_PATIENCE_S)[0])
    answer = stdin.buffer.readline(100) if can_read else b""
    if not is_terminal or not answer:
        print_note("")
    if not answer:
        raise BadInputError("there was no answer, so nothing was done; pass --yes to go ahead")
    return answer.strip().lower() in (b"y", b"yes")


def _came_too_late(verb: str, result: Result) -> bool:
    """A job may end between the count and the command. Only an update is refused for more."""
    return result.type == "not_found" or (result.type == "rejected" and verb != "update")
