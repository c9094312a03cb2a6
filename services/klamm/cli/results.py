"""Sending commands, and telling the user what came of them."""

from collections.abc import Sequence
from typing import Any

from klamm.cli.show import outcome_line, print_json, say
from klamm.client.gateway import Gateway, NotFoundError
from klamm_schemas.status import JobStatus, Result

_PASSING_WAITS = ("", "WaitingForQuota", "WaitingForNode", "Stopping")


def send(gateway: Gateway, commands: Sequence[dict[str, Any]], *, quiet: bool) -> list[Result]:
    results = []
    for result in gateway.send(commands):
        results.append(result)
        subject = result.job_id or f"queue {result.queue}"
        if result.type == "pending":
            say(f"{subject}: Kafka has the command, but no service has answered yet")
        elif exit_code_of([result]):
            say(f"error: {result.message}")
        elif not quiet:
            print(f"{subject} {result.type.removeprefix('queue_')}", flush=True)
    return results


def exit_code_of(results: Sequence[Result]) -> int:
    if any(result.spec_differs for result in results):
        return 2
    return int(any(result.type in ("rejected", "not_found") for result in results))


def carry_out(gateway: Gateway, commands: Sequence[dict[str, Any]], *, as_json: bool) -> int:
    results = send(gateway, commands, quiet=as_json)
    if as_json:
        print_json({"results": results})
    return exit_code_of(results)


def wait_for(gateway: Gateway, jobs: Sequence[tuple[str, str | None]], *, as_json: bool) -> int:
    """`jobs` holds ids, each with a uid if that is known. Returns the exit code."""
    finished: list[JobStatus] = []
    for job_id, uid in jobs:
        try:
            status = _follow(gateway, job_id, uid)
            finished.append(gateway.status(job_id) if as_json else status)
        except NotFoundError as error:
            say(f"error: {error}")
            continue
        if not as_json:
            print(outcome_line(job_id, status.state, status.message), flush=True)
    if as_json:
        print_json({"jobs": finished})
    return int(sum(status.state == "succeeded" for status in finished) < len(jobs))


def _follow(gateway: Gateway, job_id: str, uid: str | None) -> JobStatus:
    said = ""
    for status in gateway.watch(job_id, uid):
        if (
            not status.finished_at
            and status.reason not in _PASSING_WAITS
            and status.message != said
        ):
            said = status.message
            say(outcome_line(job_id, status.state, said))
    return status
