"""Errors that reach the user as a message, not as a traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from klamm_schemas.result import Result


class KlammError(Exception):
    """Something is wrong with the surroundings. The message says what to do about it."""


class BadInputError(KlammError):
    """Something is wrong with what the user gave."""


class NotFoundError(KlammError):
    """There is no such job or attempt, or the events asked for have expired."""


class RejectedError(KlammError):
    """A command was valid, but the cluster would not carry it out."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.message


class ForbiddenError(KlammError):
    """The token is unknown, or its role does not allow that."""


class UnavailableError(KlammError):
    """The gateway, or something that it needs, does not answer or is too busy. Try again."""
