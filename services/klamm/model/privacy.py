"""How the cores speak of one job in what they tell another."""

from klamm_schemas.queue import Queue


def name_job(job_id: str, queue: Queue, told_to_queue: str) -> str:
    """A job of a private queue has no name outside it."""
    return "a job" if queue.private and queue.name != told_to_queue else f"job {job_id}"
