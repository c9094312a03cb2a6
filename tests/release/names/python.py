"""What `klamm` and the public modules of `klamm_schemas` export, with arguments and attributes."""

import ast
import dataclasses
import inspect
from inspect import Parameter
from typing import Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

import klamm
from tests.release.names.listing import REQUIRES
from tests.release.names.modules import modules_of

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def exports(with_imported):
    """What a module only imports is no promise, but it keeps the promise of a name that moved."""
    yield from _of_module(klamm, klamm.__all__)
    for module in modules_of("klamm_schemas"):
        if "private" not in module.__name__.split("."):
            names = vars(module) if with_imported else _defined_in(module)
            yield from _of_module(module, names)


def _defined_in(module):
    names = list(getattr(module, "__all__", ()))
    for statement in ast.parse(inspect.getsource(module)).body:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.append(name)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                names.append(name)
    return names


def _of_module(module, names):
    values = {name: getattr(module, name) for name in list(names) if not name.startswith("_")}
    values = {name: value for name, value in values.items() if not isinstance(value, TypeVar)}
    yield module.__name__, values
    for name, value in values.items():
        path = f"{module.__name__}.{name}"
        if get_origin(value) is Literal:
            yield f"{path} is one of", [str(choice) for choice in get_args(value) if choice != ""]
        elif inspect.isclass(value) and _is_ours(value):
            yield from _of_class(path, value)
        elif inspect.isroutine(value) and _is_ours(value):
            yield from _of_call(path, value)


def _is_ours(value):
    return (value.__module__ or "").startswith("klamm")


def _of_class(path, kind):
    ours = [base for base in kind.__mro__ if _is_ours(base)]
    if issubclass(kind, Exception):
        yield f"{path} is a", [base.__name__ for base in ours[1:]]
    if issubclass(kind, BaseModel):
        yield path, kind.model_fields
        yield path + REQUIRES, [n for n, field in kind.model_fields.items() if field.is_required()]
    elif inspect.isfunction(kind.__init__):
        yield from _of_call(path, kind)
    if dataclasses.is_dataclass(kind):
        yield path, [field.name for field in dataclasses.fields(kind)]

    for base in ours:
        for name in vars(base):
            is_public = not name.startswith(("_", "model_")) or name in _PROTOCOLS
            if is_public:
                yield path, [name]
                if inspect.isroutine(member := getattr(kind, name, None)):
                    yield from _of_call(f"{path}.{name}", member)


def _of_call(path, function):
    """`1:job` may be given as the first argument, and `job=` by its name."""
    subject = f"{path}()"
    yield subject, ["await"] if inspect.iscoroutinefunction(function) else []
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters, start=1):
        if parameter.kind in _BY_POSITION:
            yield subject, [f"{position}:{parameter.name}"]
        if parameter.kind in _BY_NAME:
            yield subject, [f"{parameter.name}="]
        if parameter.kind is Parameter.VAR_POSITIONAL:
            yield subject, ["*"]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            yield subject, ["**"]
        elif parameter.default is Parameter.empty:
            yield subject + REQUIRES, [parameter.name]
