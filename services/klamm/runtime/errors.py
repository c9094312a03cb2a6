"""What stops a service for good."""

from klamm.errors import KlammError


class GapError(KlammError):
    """Records that a service had not read are gone from its inbox."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. They were deleted, or lost by the broker, before they were read. "
            "To go on without them, start this service once with KLAMM_ACCEPT_GAPS=true"
        )


class InvariantError(Exception):
    """Klamm's own logic is broken. Going on could lose or double a job."""
