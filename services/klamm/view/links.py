"""The ways from a job to others that name it, which no record of the first job could tell.

Each partition has one sorted set of `<link>/<uid>`, so the jobs with one link stand together.
"""

from msgspec import Struct

from klamm_schemas.codec import decode
from klamm_schemas.labels import PIPELINE_LABEL


class _Linked(Struct):
    """All that is needed here of a `JobSpec`."""

    labels: dict[str, str]
    depends_on: tuple[str, ...] = ()
    replaces: str | None = None


def to_dependents(job_id: str) -> str:
    return f"after/{job_id}"


def to_reruns(first_id: str) -> str:
    return f"again/{first_id}"


def to_stages(run_id: str) -> str:
    return f"in/{run_id}"


def links_of(plan: str) -> list[str]:
    # Most jobs have none, and a search of the text is cheaper than parsing it.
    if not ('"depends_on":["' in plan or '"replaces":"' in plan or PIPELINE_LABEL in plan):
        return []
    spec = decode(_Linked, plan)
    links = [to_dependents(parent_id) for parent_id in spec.depends_on]
    if spec.replaces:
        links.append(to_reruns(spec.replaces))
    # Anyone may set the label, and no id has a slash.
    if (run_id := spec.labels.get(PIPELINE_LABEL)) and "/" not in run_id:
        links.append(to_stages(run_id))
    return links
