"""Finds a service by its name, and loads only that one."""

from functools import partial
from importlib import import_module

from klamm.errors import KlammError
from klamm.local.names import SERVICES, SOURCES, check_service
from klamm.runtime import core
from klamm.service.process import Serve, run_service
from klamm.service.settings import ServiceSettings
from klamm_schemas.codec import FormatError
from klamm_schemas.durations import to_ms


def run_named(name: str) -> None:
    check_service(name, SERVICES + SOURCES)
    settings = ServiceSettings.load()
    try:
        run_service(name, settings, _entry_point(name, settings))
    except FormatError as error:
        raise KlammError(str(error)) from None


def _entry_point(name: str, settings: ServiceSettings) -> Serve:
    for service in core.SERVICES:
        if service.name == name:
            from klamm.runtime.kafka.service import serve_core

            make_core = getattr(import_module(f"klamm.{name}.core"), name.capitalize())
            options = _options(service, settings)
            return partial(serve_core, service, partial(make_core, **options), settings)
    return partial(getattr(import_module(f"klamm.{name}.service"), f"serve_{name}"), settings)


def _options(service: core.Service, settings: ServiceSettings) -> dict[str, object]:
    if service is core.RESCHEDULER:
        return {"dependency_grace_ms": to_ms(settings.dependency_grace)}
    if service is core.SCHEDULER:
        return {"node_timeout_ms": to_ms(settings.node_timeout), "is_metered": True}
    return {}
