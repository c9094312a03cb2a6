"""Reads a machine's log in the Standard Workload Format of the Parallel Workloads Archive."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from klamm.errors import BadInputError
from klamm.files.documents import read_text
from klamm.files.jobs import refuse_all
from klamm_schemas.forms import printable
from klamm_schemas.limits import MAX_INTEGER, MAX_LIVE_ATTEMPTS
from klamm_schemas.scenario import NodeGroup, Step

_FIELDS = (
    *("job number", "submit time", "wait time", "run time", "allocated processors"),
    *("average CPU time", "used memory", "requested processors", "requested time"),
    *("requested memory", "status", "user", "group", "executable", "queue", "partition"),
    *("preceding job", "think time"),
)
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]*)?")
_SIZE_HEADER = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*([0-9]{1,15})(?!\S)", re.IGNORECASE)
_PARTIAL_RUNS = (2, 3, 4)
"""The statuses of the lines that tell the parts of a job which also has a line as a whole."""
_MOST_NODES = 100_000


class LoggedJob(NamedTuple):
    number: int
    submit_s: int
    run_s: int
    """Cut at the limit."""
    size: int
    """In processors."""
    limit_s: int | None
    user: int | None


@dataclass(frozen=True)
class Log:
    name: str
    jobs: list[LoggedJob]
    """In the order of their submission."""
    never_ran: int
    """How many jobs are left out, since they have no run time or no processors."""
    processors: int | None

    def nodes(self) -> NodeGroup:
        """One node of one CPU for each processor."""
        if self.processors is None:
            raise BadInputError(
                f"{self.name}: its header has neither MaxProcs nor MaxNodes; "
                "add a line such as '; MaxProcs: 128', or give --nodes"
            )
        if self.processors > _MOST_NODES:
            raise BadInputError(
                f"{self.name}: its {self.processors} processors would be more than "
                f"{_MOST_NODES} nodes; give --nodes, with several CPUs on each"
            )
        fields = {"name": "node", "count": self.processors, "resources": {"cpu": 1}}
        return NodeGroup.model_validate(fields)


def is_log(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(".swf")


def read_log(name: str) -> Log:
    jobs: list[LoggedJob] = []
    sizes: dict[str, int] = {}
    lines_by_number: dict[int, int] = {}
    faults: list[str] = []
    for line, text in enumerate(read_text(name).split("\n"), start=1):
        if stated := _SIZE_HEADER.match(text.strip()):
            sizes.setdefault(stated[1].lower(), int(stated[2]))
        cells = text.partition(";")[0].split()
        try:
            job = _job(cells) if cells else None
        except ValueError as error:
            faults.append(f"{name}:{line}: {error}")
            continue
        if job is None:
            continue
        if (first := lines_by_number.setdefault(job.number, line)) != line:
            faults.append(f"{name}:{line}: job number: {job.number} repeats line {first}")
        jobs.append(job)
    refuse_all(faults)
    ran = [job for job in jobs if job.run_s > 0 and job.size > 0]
    if not ran:
        raise BadInputError(f"{name}: has no job that ran")
    ran.sort(key=lambda job: (job.submit_s, job.number))
    processors = sizes.get("maxprocs") or sizes.get("maxnodes") or None
    return Log(name, ran, len(jobs) - len(ran), processors)


def step_of(job: LoggedJob) -> Step:
    """Submits the job as a gang with one attempt of one CPU for each processor."""
    fields: dict[str, Any] = {
        "id": f"job-{job.number}",
        "command": "true",
        "completions": job.size,
        "gang": True,
        "stop_grace": 0,
    }
    if job.user is not None:
        fields["user"] = f"user-{job.user}"
    if job.limit_s is not None:
        # A job that used all of its time still ends by itself.
        fields["timeout"] = job.limit_s + 1
    command = {"type": "submit", "job": fields}
    return Step.model_validate({"at": job.submit_s, "duration": job.run_s, "command": command})


def _job(cells: list[str]) -> LoggedJob | None:
    if len(cells) != len(_FIELDS):
        raise ValueError(
            f"a job has {len(_FIELDS)} fields with spaces between them, not {len(cells)}; "
            "a comment starts with ;"
        )

    def known(field: str) -> int | None:
        """The format writes -1 for what is unknown."""
        text = cells[_FIELDS.index(field)]
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"{field}: '{printable(text[:40])}' is not a number")
        value = int(float(text))
        if value > MAX_INTEGER:
            raise ValueError(f"{field}: {text} is more than {MAX_INTEGER}")
        return value if value >= 0 else None

    def required(field: str) -> int:
        if (value := known(field)) is None:
            raise ValueError(f"{field}: must be 0 or more")
        return value

    if known("status") in _PARTIAL_RUNS:
        return None
    size = known("requested processors") or known("allocated processors") or 0
    if size > MAX_LIVE_ATTEMPTS:
        raise ValueError(f"has {size} processors, and a gang can have at most {MAX_LIVE_ATTEMPTS}")
    run_s, limit_s = known("run time") or 0, known("requested time") or None
    return LoggedJob(
        number=required("job number"),
        submit_s=required("submit time"),
        run_s=min(run_s, limit_s or run_s),
        size=size,
        limit_s=limit_s,
        user=known("user"),
    )
