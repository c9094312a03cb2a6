"""Reads the jobs, definitions and scenarios in files, and says where anything is wrong."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from pydantic import ValidationError

from klamm.errors import BadInputError
from klamm.files.documents import read_documents
from klamm_schemas.commands import Apply, SubmitJob, definition_of, read_command
from klamm_schemas.forms import FieldPath, Problem, problems, refuse, suggestion
from klamm_schemas.ids import is_manifest, with_id
from klamm_schemas.job import Job
from klamm_schemas.kubernetes import CONTAINER
from klamm_schemas.kueue import GROUP
from klamm_schemas.queue import FORMS, Definition, Queue
from klamm_schemas.reading import from_kueue, read_job
from klamm_schemas.scenario import Scenario

Images = Literal["keep", "ignore", "here"]
"""What to do with a job's image. `here` refuses it unless this machine runs containers."""

MOST_FAULTS = 20
_ENVELOPE_BYTES = 128
"""The size of what a command adds around a job."""
_IN_MANIFEST = {"spec": CONTAINER[:-2], "container": CONTAINER}
"""Where a manifest has each part of a job's `pod`."""


@dataclass
class Contents:
    jobs: list[Job] = field(default_factory=list)
    """Every job has an id, which is generated if the file gives none."""
    definitions: list[Definition] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)


def read_files(
    names: Iterable[str],
    *,
    as_scenario: bool = False,
    images: Images = "keep",
    runs_containers: Callable[[], bool] = lambda: False,
    change: Callable[[Job], Job] = lambda job: job,
) -> Contents:
    """Raises one `BadInputError` for all that is wrong, so that nothing is half submitted.

    Each job passes through `change` as soon as it is read.
    """
    reader, faults = _Reader(), []
    for name in names:
        try:
            entries = [(d, *entry) for d in read_documents(name) for entry in _entries(d.data)]
        except BadInputError as error:
            faults.append(str(error))
            continue
        if not entries:
            faults.append(f"{name}: is empty")
        for document, path, data in entries:
            try:
                item = _read_scenario(data) if as_scenario and not _is_named(data) else _read(data)
                if isinstance(item, Job):
                    item = change(item)
                if isinstance(item, Job) and item.image and images != "keep":
                    item = for_this_machine(item, images, is_manifest(data), runs_containers)
                reader.add(item)
            except ValidationError as error:
                found = (Problem((*path, *p.path), p.cause) for p in problems(error))
                faults += [f"{name}:{document.line_of(p.path)}: {p}" for p in found]
    refuse_all(faults)
    return reader.contents


def refuse_all(faults: list[str]) -> None:
    if len(faults) > MOST_FAULTS:
        faults = [*faults[:MOST_FAULTS], f"and {len(faults) - MOST_FAULTS} more"]
    if faults:
        raise BadInputError("\n".join(faults))


def command_bytes(job: Job) -> int:
    """About the size of the command that submits it."""
    return len(job.model_dump_json(exclude_unset=True).encode()) + _ENVELOPE_BYTES


class _Reader:
    def __init__(self) -> None:
        self.contents = Contents()
        self._by_id: dict[str, Job] = {}

    def add(self, item: Job | Definition | Scenario) -> None:
        if isinstance(item, Scenario):
            self.contents.scenarios.append(item)
        elif isinstance(item, Job):
            self._add_job(item)
        else:
            self.contents.definitions.append(item)

    def _add_job(self, job: Job) -> None:
        size = command_bytes(job)
        if size > job.size_limit:
            refuse(f"the job is too large: {size} bytes, and the limit is {job.size_limit}")
        if self._by_id.setdefault(job.id or "", job) != job:
            refuse(f"{job.id} is also the id of an earlier job with a different spec", "id")
        self.contents.jobs.append(job)


def _entries(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if is_manifest(data) and str(data.get("kind")).endswith("List"):
        # The API server leaves the kind out of the items of a JobList.
        implied = {"apiVersion": "batch/v1", "kind": "Job"} if data["kind"] == "JobList" else {}
        data, path = data.get("items") or [], (*path, "items")
        if isinstance(data, list):
            data = [implied | item if isinstance(item, dict) else item for item in data]
    if isinstance(data, list):
        yield from (((*path, position), item) for position, item in enumerate(data))
    else:
        yield path, data


def for_this_machine(
    job: Job, images: Images, of_manifest: bool, runs_containers: Callable[[], bool]
) -> Job:
    within = CONTAINER if of_manifest else ()
    if job.pod and job.pod.binding_fields:
        part, name = job.pod.binding_fields[0]
        path = _IN_MANIFEST[part] if of_manifest else ("pod", part)
        refuse("changes what the job does, and only Kubernetes can honour it", *path, name)
    if images == "here":
        if runs_containers():
            return job
        advice = "no Docker engine answers here; pass --ignore-image to run on this host"
        refuse(advice, *within, "image")
    if job.command is None:
        refuse("is required, since the image and its entry point are ignored", *within, "command")
    return job.model_copy(update={"image": None, "pod": None})


def _read_scenario(data: Any) -> Scenario:
    steps = data.get("steps") if isinstance(data, dict) else None
    if not isinstance(steps, list):
        return Scenario.model_validate(data)
    for step in steps:
        command = step.get("command") if isinstance(step, dict) else None
        if isinstance(command, dict) and is_manifest(command.get("job")):
            command["job"] = with_id(command["job"])
    return Scenario.model_validate(data)


def _is_kueues(data: dict[str, Any]) -> bool:
    return str(data.get("apiVersion")).startswith(f"{GROUP}/")


def _is_named(data: Any) -> bool:
    """Tells a definition from a scenario."""
    if not isinstance(data, dict) or data.keys() & {"steps", "nodes", "command"}:
        return False
    return "name" in data or _is_kueues(data) or str(data.get("type")).startswith("apply_")


def _read(data: Any) -> Job | Definition | Scenario:
    if not isinstance(data, dict):
        refuse("must be a job or a queue: a mapping of fields, such as `command: echo hello`")
    if _is_kueues(data):
        return cast(Definition, from_kueue(data))
    if is_manifest(data):
        return read_job(with_id(data))
    if "steps" in data or "nodes" in data:
        return _read_scenario(data)
    kind = str(data.get("type"))
    if kind in FORMS:
        return FORMS[kind].model_validate(data)
    if kind == "submit" or kind.startswith("apply_"):
        command = read_command(data)
        if isinstance(command, SubmitJob | Apply):
            return command.job if isinstance(command, SubmitJob) else definition_of(command)
    if "type" in data and "name" in data and "command" not in data:
        refuse(f"must be one of {', '.join(FORMS)}{suggestion(kind, FORMS)}", "type")
    for other, field_name in (("cohort", "parent"), ("flavor", "node_labels")):
        if field_name in data and "name" in data:
            refuse(f"belongs to a {other}; add `type: {other}`", field_name)
    if "id" in data and data["id"] is None:
        # Most likely a template's variable was empty, and a made-up id would run the job again.
        refuse("has no value; leave it out to have one made up", "id")
    as_queue = len(data.keys() & Queue.model_fields.keys())
    is_job = "command" in data or len(data.keys() & Job.model_fields.keys()) >= as_queue
    return read_job(with_id(data)) if is_job else Queue.model_validate(data)
