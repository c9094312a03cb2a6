"""The variables and the arguments that an attempt is started with."""

import re
from collections.abc import Mapping

from klamm.executor.driver import Task

_REFERENCE = re.compile(r"\$(\$?)\(([^()]+)\)")
_HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME")


def harmless_part(environment: Mapping[str, str]) -> dict[str, str]:
    """What a job may inherit from a service, whose other variables may be credentials."""
    return {name: environment[name] for name in _HARMLESS if name in environment}


def variables(task: Task) -> dict[str, str]:
    uid, index, number = task.present.attempt
    return {
        **task.launch.env,
        **_combination(task.launch.matrix, index),
        "KLAMM_JOB_ID": task.job_id,
        "KLAMM_UID": uid,
        "KLAMM_INDEX": str(index),
        "JOB_COMPLETION_INDEX": str(index),
        "KLAMM_ATTEMPT": str(number),
    }


def arguments(command: str | list[str], values: Mapping[str, str]) -> list[str]:
    """In a list, `$(NAME)` stands for one of the job's variables and `$$(NAME)` for itself.

    A string goes to the shell untouched, so that no value is ever read as shell code.
    """
    if isinstance(command, str):
        return ["sh", "-c", command]

    def expand(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if name not in values:
            return match[0]
        return f"$({name})" if escaped else values[name]

    return [_REFERENCE.sub(expand, word) for word in command]


def _combination(matrix: Mapping[str, list[str]], index: int) -> dict[str, str]:
    """The last variable changes fastest."""
    chosen = {}
    for name, values in reversed(list(matrix.items())):
        index, position = divmod(index, len(values))
        chosen[name] = values[position]
    return chosen
