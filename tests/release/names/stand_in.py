"""A gateway that answers each route with an example, made from the OpenAPI document."""

import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from tests.release.names.documents import choices_of, openapi, success_schema

_EVENTS = b'id: 1\ndata: {"type": "accepted"}\n\nevent: end\nid: 2\ndata: {}\n\n'
_PLAIN_VALUES = {"string": "x", "integer": 1, "number": 1, "boolean": False, "null": None}


def _example(schema, document):
    """It has every key, and is of a job that has succeeded and of a last page."""
    choice = choices_of(schema, document)[0]
    if "properties" in choice:
        example = {name: _example(field, document) for name, field in choice["properties"].items()}
        for name, field in choice["properties"].items():
            if name.startswith("next") and {"type": "null"} in field.get("anyOf", ()):
                example[name] = None
        return example
    if "const" in choice:
        return choice["const"]
    if "enum" in choice:
        return "succeeded" if "succeeded" in choice["enum"] else choice["enum"][0]
    if choice.get("type") == "array":
        return [_example(choice.get("items", {}), document)]
    return _PLAIN_VALUES.get(choice.get("type"), {})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        if path == "/v1/events":
            kind, body = "text/event-stream", _EVENTS
        else:
            kind, body = "application/json", json.dumps(self._answer(path)).encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def _answer(self, path):
        document, method = self.server.document, self.command.lower()
        for template, operations in document["paths"].items():
            if method in operations and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path):
                example = _example(success_schema(operations[method]), document)
                # The client sends commands in lists.
                return {"results": [example]} if path == "/v1/commands" else example
        raise LookupError(f"there is no route {self.command} {path}")

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in_gateway():
    """Yields its URL."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.document = openapi()
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
