"""The flags that set a job's fields. Every command loads this module, so it imports little."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import typer

from klamm.cli.completion import job_ids, queue_names


class Flag(NamedTuple):
    name: str
    metavar: str
    field: str
    """The path of the field that it sets, with dots."""
    help: str
    is_repeated: bool = False


Given = dict[str, Any]
"""By the flag's name: its text, or a list of them if it is repeated."""

FLAGS = (
    Flag("--id", "ID", "id", "The job's id. Default: made up."),
    Flag("--queue", "NAME", "queue", "The queue to wait in."),
    Flag("--cpu", "N", "resources.cpu", "CPUs for each attempt, such as 4 or 0.5."),
    Flag("--memory", "SIZE", "resources.memory", "Memory for each attempt, such as 512Mi or 8Gi."),
    Flag("--gpu", "N", "resources.gpu", "GPUs for each attempt, or a fraction of one."),
    Flag("--env", "NAME=VALUE", "env", "A variable. May be repeated.", True),
    Flag("--label", "NAME=VALUE", "labels", "A label to search by. May be repeated.", True),
    Flag("--timeout", "TIME", "timeout", "The limit for each attempt, such as 90m or 1:30:00."),
    Flag("--priority", "N", "priority", "A higher priority goes first."),
    Flag("--completions", "N", "completions", "Run indexes 0 to N-1."),
    Flag("--parallelism", "N", "parallelism", "The most indexes at once."),
    Flag("--retries", "N", "backoff_limit_per_index", "How often each index may be retried."),
    Flag("--image", "IMAGE", "image", "Run in a container."),
    Flag("--after", "ID", "depends_on", "A job that must succeed first. May be repeated.", True),
    Flag("--after-any", "ID", "depends_on", "A job that must finish first, well or not.", True),
    Flag("--after-failure", "ID", "depends_on", "Run only if this job fails.", True),
    Flag("--after-index", "ID", "depends_on", "Each index waits for the same of this job.", True),
    Flag("--not-before", "TIME", "not_before", "Start no sooner: an ISO time, or 2h from now."),
    Flag(
        "--file",
        "PATH",
        "files",
        "Send a text file, or a folder of them; 128 KiB in all. May be repeated.",
        True,
    ),
    Flag(
        "--each", "FILE.csv", "each", "One index for each row, with its cells as variables.", True
    ),
    Flag("--working-dir", "DIR", "working_dir", "Run in this folder, which the nodes must have."),
    Flag("--stall-timeout", "TIME", "stall_timeout", "Fail an attempt that is silent this long."),
    Flag("--on-timeout", "ACTION", "on_timeout", "fail, or requeue for a job that checkpoints."),
    Flag("--active-deadline", "TIME", "active_deadline", "The limit for the whole job."),
    Flag(
        "--memory-after-oom",
        "SIZE",
        "memory_after_oom.max",
        "Retry an index that ran out of memory with twice as much, up to this.",
    ),
)

_COMPLETIONS = {"queue": queue_names, "depends_on": job_ids}


def _parameter(flag: Flag) -> inspect.Parameter:
    completion = _COMPLETIONS.get(flag.field)
    return inspect.Parameter(
        f"job{flag.name.replace('-', '_')}",
        inspect.Parameter.KEYWORD_ONLY,
        default=typer.Option(
            None, flag.name, metavar=flag.metavar, help=flag.help, autocompletion=completion
        ),
        annotation=list[str] if flag.is_repeated else str,
    )


_PARAMETERS = {flag.name: _parameter(flag) for flag in FLAGS}


def with_job_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command, which gets those that were given as its argument `flags`."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        values = {name: arguments.pop(parameter.name) for name, parameter in _PARAMETERS.items()}
        command(flags={n: v for n, v in values.items() if v is not None}, **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
    parameters = [*own, *_PARAMETERS.values()]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    # Typer takes the types from the signature where this has none, and that is quicker.
    with_flags.__annotations__ = {}
    return with_flags
