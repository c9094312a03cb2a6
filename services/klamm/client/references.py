"""How a caller names a job."""

from urllib.parse import quote

from klamm.errors import BadInputError
from klamm_schemas.names import as_name
from klamm_schemas.result import Result
from klamm_schemas.status import JobSummary

JobReference = str | Result | JobSummary
"""An id, or else a result or a status, which also names one incarnation of that id."""


def split(job: JobReference) -> tuple[str, str | None]:
    """Returns the job's id, and its uid if the reference has one."""
    if isinstance(job, Result):
        return job.job_id or "", job.uid
    return (job.id, job.uid) if isinstance(job, JobSummary) else (job, None)


def path_of(job: JobReference) -> str:
    return path_in("jobs", split(job)[0])


def path_in(collection: str, name: str) -> str:
    try:
        return f"/v1/{collection}/{quote(as_name(name), safe='')}"
    except ValueError as error:
        raise BadInputError(f"the id {error}") from None
