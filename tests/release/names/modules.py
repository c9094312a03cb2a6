"""Imports a package whole, so that nothing depends on where in it a name is defined."""

from importlib import import_module
from pkgutil import walk_packages


def modules_of(package):
    root = import_module(package)
    names = [found.name for found in walk_packages(root.__path__, f"{package}.")]
    return [root, *(import_module(name) for name in names if not name.endswith(".__main__"))]
