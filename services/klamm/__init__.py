"""Klamm: a multi-tenant batch job scheduler whose only source of truth is Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from klamm.errors import (
    BadInputError,
    ForbiddenError,
    KlammError,
    NotFoundError,
    RejectedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from klamm.client.asynchronous import AsyncClient
    from klamm.client.blocking import Client

__all__ = [
    "AsyncClient",
    "BadInputError",
    "Client",
    "ForbiddenError",
    "KlammError",
    "NotFoundError",
    "RejectedError",
    "UnavailableError",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Only when asked for, since every service and command loads this module too."""
        module = {"Client": "blocking", "AsyncClient": "asynchronous"}.get(name)
        if module is None:
            raise AttributeError(f"module 'klamm' has no attribute {name!r}")
        return getattr(import_module(f"klamm.client.{module}"), name)
