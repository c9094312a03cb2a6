"""A real cluster for the tests of programs that use Klamm. See docs/how-to/test.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from klamm.testing.cluster import Cluster
    from klamm.testing.container import KlammContainer
    from klamm.testing.scripts import Outcome

__all__ = ["Cluster", "KlammContainer", "Outcome"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Only when asked for, since every run of pytest loads this module too."""
        modules = {"Cluster": "cluster", "KlammContainer": "container", "Outcome": "scripts"}
        if name not in modules:
            raise AttributeError(f"module 'klamm.testing' has no attribute {name!r}")
        return getattr(import_module(f"klamm.testing.{modules[name]}"), name)
