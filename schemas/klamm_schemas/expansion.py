"""Replaces each `$(NAME)` in a job's text with the value of that variable."""

import re
from collections.abc import Iterable, Mapping

from klamm_schemas.limits import MAX_EXPANSION_BYTES

_IN_PLAIN_TEXT = re.compile(r"\$\$?\((?P<name>[^()]+)\)")
_IN_TEMPLATE = re.compile(r"\$\$|\$\((?P<name>[^()]+)\)")


class ExpansionError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            f"its $(NAME) references expand to more than {MAX_EXPANSION_BYTES} bytes; "
            "let the program read a large value from its variable"
        )


def expand(texts: Iterable[str], values: Mapping[str, str], *, templated: bool) -> list[str]:
    """Raises `ExpansionError` as soon as the values that went into all the texts pass the limit.

    In a template every `$$` becomes `$`. Elsewhere only `$$(NAME)` is an escape, since people write
    `$$` for the shell.
    """
    size = 0

    def replacement(match: re.Match[str]) -> str:
        nonlocal size
        if match[0] == "$$":
            return "$"
        if match["name"] not in values:
            return match[0]
        if match[0].startswith("$$"):
            return match[0][1:]
        value = values[match["name"]]
        size += len(value.encode())
        if size > MAX_EXPANSION_BYTES:
            raise ExpansionError
        return value

    pattern = _IN_TEMPLATE if templated else _IN_PLAIN_TEXT
    return [pattern.sub(replacement, text) for text in texts]


def expand_env(env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The variables of a templated job, which may refer to Klamm's own."""
    return dict(zip(env, expand(env.values(), own, templated=True), strict=True))
