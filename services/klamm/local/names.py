"""The names of the services."""

from klamm.errors import BadInputError
from klamm_schemas.forms import suggestion

SERVICES = (
    "deduper",
    "rescheduler",
    "admission",
    "scheduler",
    "executor",
    "projector",
    "gateway",
    "accounting",
)
SOURCES = ("buildkite",)
"""These services bring in jobs from other systems. A cluster works without them."""


def check_service(name: str, known: tuple[str, ...] = SERVICES) -> None:
    if name not in known:
        hint = suggestion(name, known) or f"; choose from {', '.join(known)}"
        raise BadInputError(f"there is no service {name!r}{hint}")
