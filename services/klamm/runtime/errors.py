"""Errors that reach the user as a message, not as a traceback."""


class KlammError(Exception):
    """Something is wrong with the surroundings. The message says what to do about it."""


class BadInputError(KlammError):
    """Something is wrong with what the user gave."""


class GapError(KlammError):
    """Records that a service had not read are gone from its inbox."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. They were deleted, or lost by the broker, before they were read. "
            "To go on without them, start this service once with KLAMM_ACCEPT_GAPS=true"
        )


class InvariantError(Exception):
    """Klamm's own logic is broken. Going on could lose or double a job."""
