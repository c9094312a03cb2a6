"""The start of a `JobRecord`, for readers that cannot afford to decode the whole."""

from typing import Literal

from msgspec import Struct


class JobHead(Struct, gc=False):
    """What it takes to find and count a job. A reader adds the other fields that it needs."""

    version: Literal[1]
    job_id: str
    uid: str
    queue: str
    arrival: int
    state: str = "queued"
    reason: str = ""
