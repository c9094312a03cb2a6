"""What `klamm events` prints: one line for each event."""

from dataclasses import fields

from klamm_schemas.events import Event
from klamm_schemas.forms import printable

_HIDDEN_FIELDS = {field.name for field in fields(Event)} | {"started_at", "ended_at", "explanation"}


def event_line(event: Event) -> str:
    words = [event.time, event.job_id or "-", event.type]
    for field in fields(event):
        value = getattr(event, field.name)
        if field.name not in _HIDDEN_FIELDS and value not in (None, "", ()):
            words.append(f"{field.name}={value}")
    return " ".join(map(printable, words))
