"""A service's log: lines of JSON, or coloured text on a terminal."""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

import structlog
from msgspec import json

from klamm_schemas.codec import encode

Line = dict[str, object]
"""The fields of one log line, among them `event`."""

_encode_lines = json.Encoder().encode_lines

log = structlog.get_logger()


def configure_logging(service: str, level: str) -> None:
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer()
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=shared,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    structlog.contextvars.bind_contextvars(service=service)

    handler = logging.StreamHandler(sys.stderr)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *shared]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    # It logs each retry, many times a second. Klamm logs the outage once.
    logging.getLogger("aiokafka").propagate = level == "debug"


def log_all(lines: list[Line]) -> None:
    """Logs each line as `log.info` would, at a tenth of the cost. Use it for per-job lines."""
    if not lines or not log.is_enabled_for(logging.INFO):
        return
    if sys.stderr.isatty():
        for line in lines:
            log.info(**line)
        return
    time = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    shared = structlog.contextvars.get_contextvars() | {"level": "info", "time": time}
    # JSON has no newline within a value, so these are exactly the ends of the lines.
    text = _encode_lines(lines).replace(b"}\n", b"," + encode(shared)[1:] + b"\n")
    sys.stderr.buffer.write(text)
    sys.stderr.flush()
