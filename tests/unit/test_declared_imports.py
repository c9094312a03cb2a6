"""A package that only arrives with another one can vanish in that one's next release."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCES = [
    ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_every_package_that_the_source_imports_is_a_declared_dependency():
    project = PROJECT["project"]
    requirements = map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["testing"]
    )
    declared = {canonicalize_name(requirement.name) for requirement in requirements}
    allowed = {*sys.stdlib_module_names, *(source.name for source in SOURCES)}
    for module, distributions in packages_distributions().items():
        if declared.intersection(map(canonicalize_name, distributions)):
            allowed.add(module)
    undeclared = {
        module: str(path.relative_to(ROOT))
        for source in SOURCES
        for path in source.rglob("*.py")
        for module in imported_by(path)
        if module not in allowed
    }
    assert undeclared == {}
