"""Tries changes to a core's state, and takes them back."""

from collections.abc import Callable
from typing import Any, Self, TypeVarTuple

Arguments = TypeVarTuple("Arguments")


class WhatIf:
    """Every change that is made through it is rolled back when its block ends, the last first.

    with WhatIf() as what_if:
        what_if.add(queue.charge, victim, -1)
        is_fair = ...
    """

    __slots__ = ("_undo",)

    def __init__(self) -> None:
        self._undo: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.roll_back()

    def roll_back(self) -> None:
        """For changes that must last longer than a block does."""
        while self._undo:
            undo, arguments = self._undo.pop()
            undo(*arguments)

    def add(self, add: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """Call a function whose last argument is a count, which its negative undoes."""
        add(*arguments)
        given: tuple[Any, ...] = arguments
        self._undo.append((add, (*given[:-1], -given[-1])))

    def on_rollback(self, undo: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """For any other change: the caller makes it, and says here how to undo it."""
        self._undo.append((undo, arguments))
