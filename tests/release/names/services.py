"""The services, their settings and their metrics."""

import re
from pathlib import Path

from prometheus_client import REGISTRY
from pydantic_settings import BaseSettings

from klamm.local.names import SERVICES, SOURCES
from tests.release.names.documents import values_of
from tests.release.names.listing import REQUIRES
from tests.release.names.modules import modules_of

_VARIABLE = re.compile(r'"(KLAMM_[A-Z_]*[A-Z]|JOB_COMPLETION_INDEX)"')


def settings():
    modules = modules_of("klamm")
    yield "services", SERVICES + SOURCES
    for kind in _subclasses(BaseSettings):
        schema = kind.model_json_schema()
        for name, field in schema["properties"].items():
            variable = f"{kind.model_config['env_prefix']}{name}".upper()
            yield variable, values_of(field.get("items", field), schema)
            yield "settings" + REQUIRES, [variable] if name in schema.get("required", ()) else []
    yield "settings", []
    # Those that are read one by one, and those that an attempt is given.
    for module in modules:
        for variable in _VARIABLE.findall(Path(module.__file__).read_text()):
            yield variable, []


def _subclasses(kind):
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def metrics():
    """A metric with labels has no sample before its first use, so the collectors are asked."""
    modules_of("klamm")
    for collector in REGISTRY._collector_to_names:
        for family in collector.collect():
            if family.name.startswith("klamm_"):
                yield f"{family.name} ({family.type})", collector._labelnames
