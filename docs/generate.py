"""Fills in the parts of the manual that come from the code. A test checks for drift.

Such a part stands between `<!-- generated: NAME -->` and `<!-- end -->`. A field or a setting is
described by the docstring under it. If that ends with "Default: ...", those words are shown in
place of its default value.
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from typer.main import get_command

import klamm
from klamm.cli.app import app
from klamm.service.settings import Settings
from klamm_schemas.durations import format_duration
from klamm_schemas.job import Job
from klamm_schemas.queue import Alias, Cohort, Flavor, NodeTopology, PriorityClass, Queue
from klamm_schemas.schedule import Schedule

MANUAL = Path(__file__).parent
REFERENCE = MANUAL / "reference"

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_VERBATIM = "\b\n"
"""In a command's help, this opens the examples."""


def pages() -> dict[Path, str]:
    """Each page as it should be."""

    def fill(part: re.Match[str]) -> str:
        opening, name, closing = part.groups()
        return f"{opening}{_PARTS[name]()}\n{closing}"

    return {path: _GENERATED.sub(fill, path.read_text()) for path in MANUAL.rglob("*.md")}


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def _fields(model: type[BaseModel], *, nested: bool = True) -> str:
    rows = [row for row in _field_rows(model, "") if nested or "." not in row[0]]
    return _table(["Field", "Default", "Meaning"], rows)


def _field_rows(model: type[BaseModel], prefix: str) -> Iterator[list[str]]:
    docstrings = _docstrings(model)
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        yield [f"`{path}`", *_default_and_meaning(field, docstrings[name])]
        for inner, step in _inner_models(field.annotation):
            yield from _field_rows(inner, f"{path}{step}.")


def _inner_models(annotation: Any) -> Iterator[tuple[type[BaseModel], str]]:
    """Each with the way to it: `[]` for the items of a list, `.NAME` for a mapping's values."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation, ""
    step = {list: "[]", dict: ".NAME"}.get(get_origin(annotation), "")
    for argument in get_args(annotation):
        for model, rest in _inner_models(argument):
            yield model, step + rest


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Read here from the source, so that no service pays for that as it starts."""
    found = {}
    for cls in reversed(model.__mro__):
        if not cls.__module__.startswith("klamm"):
            continue
        (definition,) = ast.parse(inspect.getsource(cls)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case (ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text)))):
                    found[name] = " ".join(text.split())
    if missing := sorted(model.model_fields.keys() - found.keys()):
        raise ValueError(f"{model.__name__} needs a docstring under {', '.join(missing)}")
    return found


def _default_and_meaning(field: FieldInfo, docstring: str) -> list[str]:
    meaning, _, default = docstring.partition(" Default: ")
    if len(choices := _choices(field.annotation)) > 1:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return [default.removesuffix(".") or _default(field), meaning]


def _choices(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is Annotated:
        return _choices(get_args(annotation)[0])
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if isinstance(value, BaseModel):
        return "as below"
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, timedelta):
        return f"`{format_duration(value)}`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _settings() -> str:
    sections = []
    for model in _settings_classes():
        docstrings = _docstrings(model)
        rows = [
            [f"`KLAMM_{name.upper()}`", *_default_and_meaning(field, docstrings[name])]
            for name, field in model.model_fields.items()
        ]
        if not model.__doc__:
            raise ValueError(f"{model.__name__} needs a docstring that says who reads it")
        title = model.__doc__.splitlines()[0].removesuffix(".")
        sections.append(f"## {title}\n\n{_table(['Setting', 'Default', 'Meaning'], rows)}")
    return "\n\n".join(sections)


def _settings_classes() -> list[type[Settings]]:
    """Those that every service shares come first, and the rest by their title."""
    package = Path(klamm.__file__).parent
    for path in package.rglob("*.py"):
        # Importing only these keeps Faust and the other heavy libraries out.
        if re.search(r"^class \w+\(.*Settings", path.read_text(), re.MULTILINE):
            import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))

    def place(model: type[Settings]) -> tuple[bool, str]:
        is_of_one_service = model.__module__ != Settings.__module__
        return is_of_one_service, model.__doc__ or ""

    return sorted(_subclasses(Settings), key=place)


def _subclasses(base: type[Settings]) -> Iterator[type[Settings]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _cli() -> str:
    commands = dict(_commands(get_command(app), "klamm"))
    contents = ", ".join(
        f"[{name.removeprefix('klamm ')}](#{name.replace(' ', '-')})" for name in commands
    )
    sections = [_command(name, command) for name, command in commands.items()]
    return "\n\n".join([f"The commands are {contents}.", *sections])


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, child in command.commands.items():
        if not child.hidden:
            yield from _commands(child, f"{name} {word}")


def _command(name: str, command: Any) -> str:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
    description, _, examples = command.help.partition(_VERBATIM)
    parts = [f"## {name}", description.strip()]
    if arguments:
        usage = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
        parts.append(f"Usage: `{name} {' '.join(usage)}`")
    if examples:
        parts.append(f"```sh\n{examples.strip()}\n```")
    context = command.context_class(command)
    if lines := [_option(*option.get_help_record(context)) for option in options]:
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _option(spelling: str, meaning: str) -> str:
    return f"- `{spelling}`: {' '.join(meaning.split())}" if meaning else f"- `{spelling}`"


_PARTS: dict[str, Callable[[], str]] = {
    "cli": _cli,
    "settings": _settings,
    "Job": partial(_fields, Job),
    "Queue": partial(_fields, Queue),
    "Cohort": partial(_fields, Cohort, nested=False),
    "Flavor": partial(_fields, Flavor),
    "Alias": partial(_fields, Alias),
    "PriorityClass": partial(_fields, PriorityClass),
    "NodeTopology": partial(_fields, NodeTopology),
    "Schedule": partial(_fields, Schedule, nested=False),
}

if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
