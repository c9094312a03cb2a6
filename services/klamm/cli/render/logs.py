"""The output of many indexes as one text, in which each line starts with its index."""

from collections.abc import Iterable, Iterator

from klamm_schemas.status import LogPage

_LONGEST_LINE = 64 * 1024


def prefixed(pages: Iterable[LogPage], *, is_live: bool) -> Iterator[str]:
    """A line is held until it is whole, so that the lines of two indexes never run together."""
    held: dict[int, str] = {}
    for page in pages:
        *lines, rest = (held.pop(page.index, "") + page.text).split("\n")
        may_go_on = page.more or (is_live and not page.ended)
        if may_go_on and len(rest) <= _LONGEST_LINE:
            held[page.index] = rest
        elif rest:
            lines.append(rest)
        yield "".join(f"[{page.index}] {line}\n" for line in lines)
    yield "".join(f"[{index}] {rest}\n" for index, rest in held.items() if rest)
