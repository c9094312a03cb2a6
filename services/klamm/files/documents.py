"""Turns a file into plain data, however it was saved.

YAML's own typing would read `007` as 7, `1.10` as 1.1 and `no` as false. So every scalar is kept
as the text that was typed, and each field decides what its text means.
"""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from klamm.errors import BadInputError
from klamm_schemas.forms import FieldPath, printable
from klamm_schemas.json_text import read_json_at
from klamm_schemas.limits import MAX_DEPTH

_MAX_FILE_BYTES = 256 * 1024 * 1024
_NULLS = ("", "~", "null", "Null", "NULL")
_BLANKS = re.compile(r"\s*")
_SUSPECTS = {
    r"^ *\t": "is indented with a tab, where spaces are needed",
    "\u00a0": "has a no-break space, where a plain one is needed",
    r"^\s*```": "is a Markdown fence",
    r"^\s*//": "is a // comment, which neither JSON nor YAML has",
}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Document:
    data: Any
    line: int
    lines: dict[FieldPath, int] = field(default_factory=dict)
    json_text: str = ""

    def line_of(self, path: FieldPath) -> int:
        """Returns the line of a field, or of its nearest parent if the field is missing."""
        if text := self.json_text:
            # The JSON parser keeps no positions, but nearly all JSON is YAML too.
            self.json_text = ""
            with suppress(_SyntaxError, StopIteration):
                lines = next(_yaml_documents(text.replace("\t", " "))).lines
                self.lines = {where: self.line + line - 1 for where, line in lines.items()}
        found = (self.lines.get(path[:length]) for length in range(len(path), 0, -1))
        return next((line for line in found if line), self.line)


class _SyntaxError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {printable(cause)}")


def read_documents(name: str) -> list[Document]:
    """Reads every document in a YAML or JSON file. The name `-` means standard input."""
    try:
        text = read_text(name)
        json_error = None
        if text.lstrip().startswith(("{", "[")):
            try:
                return list(_json_documents(text))
            except _SyntaxError as error:
                json_error = error
        try:
            return list(_yaml_documents(text))
        except _SyntaxError:
            # YAML in flow style looks like JSON, so only the name can tell which was meant.
            if json_error and not name.endswith((".yaml", ".yml")):
                raise json_error from None
            raise
    except _SyntaxError as error:
        raise BadInputError(f"{name}:{error}") from None


def read_text(name: str) -> str:
    try:
        return _decoded(_contents(name))
    except _SyntaxError as error:
        raise BadInputError(f"{name}:{error}") from None


def _contents(name: str) -> bytes:
    open_file = gzip.open if name.lower().endswith(".gz") else open
    try:
        with open_file(name, "rb") if name != "-" else sys.stdin.buffer as file:
            data: bytes = file.read(_MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInputError(f"{name}: cannot be unpacked: {error}") from None
    except OSError as error:
        raise BadInputError(f"{name}: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise BadInputError(f"{name}: is larger than {_MAX_FILE_BYTES // 2**20} MiB")
    return data


def _decoded(data: bytes) -> str:
    # It knows UTF-8, -16 and -32, by their marks or else by their zero bytes.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"byte 0x{data[error.start]:02x} is not valid text; save the file as UTF-8"
        raise _SyntaxError(line, cause) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` have a mark at the start of each; DOS ended a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def _json_documents(text: str) -> Iterator[Document]:
    start, line, counted = 0, 1, 0
    while (blanks := _BLANKS.match(text, start)) and (start := blanks.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            data, end = read_json_at(text, start)
        except json.JSONDecodeError as error:
            raise _SyntaxError(
                error.lineno, f"not valid JSON: {error.msg}{_hint(text, error.lineno)}"
            ) from None
        except ValueError as error:
            raise _SyntaxError(line, f"the JSON {error}") from None
        yield Document(data, line, json_text=text[start:end])
        start = end


def _yaml_documents(text: str) -> Iterator[Document]:
    try:
        events = yaml.parse(text, _LOADER)
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(events)
                document = Document(None, _line(first))
                document.data = _Builder(events, document.lines).build(first, ())
                if document.data is not None:
                    yield document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _SyntaxError(line, f"not valid YAML: {error.problem}{_hint(text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(int(error.character))))) + 1
        raise _SyntaxError(line, f"holds the control character {error.character:#04x}") from None


def _hint(text: str, line: int) -> str:
    """A parser often trips a line or two after the mistake, and the mistake may be invisible."""
    lines = text.split("\n")
    for number in range(min(line, len(lines)), max(0, line - 3), -1):
        for pattern, advice in _SUSPECTS.items():
            if re.search(pattern, lines[number - 1]):
                return f"; line {number} {advice}"
    return ""


class _Builder:
    def __init__(self, events: Iterator[Any], lines: dict[FieldPath, int]) -> None:
        self._events = events
        self._lines = lines
        self._anchors: dict[str, Any] = {}

    def build(self, event: Any, path: FieldPath) -> Any:
        line = _line(event)
        self._lines.setdefault(path, line)
        if len(path) > MAX_DEPTH:
            raise _SyntaxError(line, f"is nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _SyntaxError(line, f"*{event.anchor} names no anchor; put text in quotes")
            return self._anchors[event.anchor]
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _SyntaxError(line, f"{event.tag} reads as a YAML tag; put text in quotes")

        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and not event.tag and event.value in _NULLS
            value = None if is_null else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build(item, (*path, n)) for n, item in enumerate(self._members())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, path: FieldPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise _SyntaxError(_line(key), "a key must be plain text; put {{ }} in quotes")
            if key.value in own:
                raise _SyntaxError(_line(key), f"{key.value} is given twice")
            self._lines[*path, key.value] = _line(key)
            value = self.build(next(self._events), (*path, key.value))
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            sources = value if isinstance(value, list) else [value]
            for source in sources:
                if not isinstance(source, dict):
                    raise _SyntaxError(_line(key), "<< can merge only mappings")
                merged = source | merged
        return merged | own

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
