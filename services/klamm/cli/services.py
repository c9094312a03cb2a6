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

            return partial(serve_core, service, _core_of(service, settings), settings)
    return partial(getattr(import_module(f"klamm.{name}.service"), f"serve_{name}"), settings)


def _core_of(service: core.Service, settings: ServiceSettings) -> core.CoreFactory:
    module = import_module(f"klamm.{service.name}.core")
    options: dict[core.Service, dict[str, object]] = {
        core.RESCHEDULER: {"dependency_grace_ms": to_ms(settings.dependency_grace)},
        core.SCHEDULER: {"node_timeout_ms": to_ms(settings.node_timeout), "is_metered": True},
    }
    return partial(getattr(module, service.name.capitalize()), **options.get(service, {}))
