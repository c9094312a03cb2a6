"""How closely a gang's attempts are to stay together, as users write it."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.limits import MAX_TOPOLOGY_LEVELS
from klamm_schemas.values import ShortText


def _each_once(levels: list[str]) -> list[str]:
    for position, level in enumerate(levels):
        if level in levels[:position]:
            refuse(f"{level} is listed twice", position)
    return levels


Levels = Annotated[
    list[ShortText], Field(min_length=1, max_length=MAX_TOPOLOGY_LEVELS), AfterValidator(_each_once)
]


class Topology(Form):
    """A gang goes to the narrowest domain that has room for it."""

    levels: Levels
    """Node labels, the widest first, as in `[block, rack, host]`. A node needs all of them."""
    required: ShortText | None = None
    """The gang waits until it fits in one domain of this level."""
    preferred: ShortText | None = None
    """The gang does not wait for a domain of this level, but spreads further if it must."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        levels, required, preferred = self.levels, self.required, self.preferred
        for field, named in (("required", required), ("preferred", preferred)):
            if named is not None and named not in levels:
                refuse(f"{named} is not one of the levels{suggestion(named, levels)}", field)
        if required and preferred and levels.index(preferred) < levels.index(required):
            refuse(f"is wider than {required}, which is required", "preferred")
        return self
