"""Errors that reach the user as a message, not as a traceback."""


class KlammError(Exception):
    """Something is wrong with the surroundings. The message says what to do about it."""


class BadInputError(KlammError):
    """Something is wrong with what the user gave."""


class NotFoundError(KlammError):
    """There is no such job or attempt, or the events asked for have expired."""


class RejectedError(KlammError):
    """A command was valid, but the cluster would not carry it out."""


class ForbiddenError(KlammError):
    """The token is unknown, or its role does not allow that."""


class UnavailableError(KlammError):
    """The gateway, or something that it needs, does not answer or is too busy. Try again."""
