"""One entry of a job's `depends_on`."""

from typing import Annotated, Any, Literal

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from klamm_schemas.forms import Form
from klamm_schemas.names import as_name
from klamm_schemas.values import Name

When = Literal["succeeded", "finished", "failed", "index"]


class Dependency(Form):
    """A job to wait for, and what it must come to."""

    id: Name
    """The job to wait for."""
    when: When = "succeeded"
    """How that job must end. With `index`, each index waits only until the same index of that job
    has succeeded."""


def _shortest_form(value: Any, _: ValidatorFunctionWrapHandler) -> str | Dependency:
    """A plain id wherever it says the same, since every release reads that. The form is picked by
    hand, so that errors name plain fields."""
    if not isinstance(value, dict | Dependency):
        return as_name(value)
    dependency = Dependency.model_validate(value)
    return dependency.id if dependency.when == "succeeded" else dependency


DependsOn = Annotated[Name | Dependency, WrapValidator(_shortest_form)]
