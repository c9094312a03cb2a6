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


def check_service(name: str) -> None:
    if name not in SERVICES:
        hint = suggestion(name, SERVICES) or f"; choose from {', '.join(SERVICES)}"
        raise BadInputError(f"there is no service {name!r}{hint}")
