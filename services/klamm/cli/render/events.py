"""What `klamm events` prints: one line for each event."""

from dataclasses import asdict, fields

from klamm_schemas.events import Event
from klamm_schemas.forms import printable
from klamm_schemas.status import AttemptUsage

_HIDDEN_FIELDS = {field.name for field in fields(Event)} | {"started_at", "ended_at", "explanation"}


def event_line(event: Event) -> str:
    words = [event.time, event.job_id or "-", event.type]
    for field in fields(event):
        value = getattr(event, field.name)
        if isinstance(value, AttemptUsage):
            words += [f"{name}={amount}" for name, amount in asdict(value).items()]
        elif field.name not in _HIDDEN_FIELDS and value not in (None, "", ()):
            words.append(f"{field.name}={value}")
    return " ".join(map(printable, words))
