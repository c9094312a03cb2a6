"""What all parts of a manifest share."""

from typing import Any, ClassVar

from pydantic import ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from klamm_schemas.forms import Form, refuse
from klamm_schemas.values import Labels, Name, Text

CANNOT_HONOUR = "changes what the job does, and Klamm cannot honour it"


def says_nothing(value: object) -> bool:
    if isinstance(value, dict):
        # That one is the only field of its kind whose default is true.
        return "allowPrivilegeEscalation" not in value and all(map(says_nothing, value.values()))
    return value is None or value is False or value in ("", "false", [])


class Part(Form):
    model_config = ConfigDict(alias_generator=to_camel)

    refusal: ClassVar[str] = CANNOT_HONOUR
    ignored: ClassVar[set[str]] = set()
    refused: ClassVar[dict[str, tuple[object, ...]]] = {}
    """Each with the values that do no harm, besides an empty one: mostly the server's defaults."""

    @model_validator(mode="before")
    @classmethod
    def _sort_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, harmless in cls.refused.items():
            if not says_nothing(data.get(name)) and data[name] not in harmless:
                refuse(cls.refusal, name)
        return {k: v for k, v in data.items() if k not in cls.ignored and k not in cls.refused}


class Metadata(Part):
    ignored: ClassVar = {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    }

    name: Name | None = None
    generate_name: Name | None = None
    namespace: Name = "default"
    labels: Labels = Field(default_factory=dict)
    annotations: dict[Text, Text] = Field(default_factory=dict)

    @property
    def qualified_name(self) -> str:
        return f"{self.namespace}.{self.name}".removeprefix("default.")

    @field_validator("labels", "annotations", mode="before")
    @classmethod
    def _fill_blanks(cls, values: Any) -> Any:
        """As Helm prints a value that is not set."""
        if not isinstance(values, dict):
            return values
        return {name: "" if value is None else value for name, value in values.items()}

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v != ""} if isinstance(data, dict) else data
