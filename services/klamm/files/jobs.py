"""Reads the jobs, definitions, schedules and scenarios in files, and says where one is wrong."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from pydantic import ValidationError

from klamm.errors import BadInputError
from klamm.files.documents import read_documents
from klamm.service.wall_clock import now_ms
from klamm_schemas.commands import Apply, ApplySchedule, SubmitJob, definition_of, read_command
from klamm_schemas.durations import format_instant
from klamm_schemas.forms import FieldPath, Problem, printable, problems, refuse, suggestion
from klamm_schemas.ids import is_manifest, with_id
from klamm_schemas.job import Job
from klamm_schemas.kubernetes import CONTAINER
from klamm_schemas.kueue import GROUP
from klamm_schemas.limits import MAX_COMMAND_BYTES
from klamm_schemas.queue import FORMS, Definition, Queue
from klamm_schemas.reading import from_kueue, read_job
from klamm_schemas.scenario import Scenario
from klamm_schemas.schedule import Schedule, read_schedule

Images = Literal["keep", "ignore", "here"]
"""What to do with a job's image. `here` refuses it unless this machine runs containers."""
_Item = Job | Definition | Schedule | Scenario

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
    schedules: list[Schedule] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """One for each Kubernetes object that was skipped."""


def read_files(
    names: Iterable[str],
    *,
    as_scenario: bool = False,
    images: Images = "keep",
    runs_containers: Callable[[], bool] = lambda: False,
    change: Callable[[Job], Job] = lambda job: job,
    needs_ids: bool = False,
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
            if _is_for_kubectl(data):
                where = f"{name}:{document.line_of((*path, 'kind'))}"
                reader.contents.notices.append(f"{where}: {_skipped(data)}")
                continue
            try:
                item = _read_scenario(data) if as_scenario and not _is_named(data) else _read(data)
                if needs_ids and isinstance(item, Job):
                    _check_has_own_id(data)
                for each in [item] if images == "keep" else _for_one_run(item):
                    if isinstance(each, Job):
                        each = change(each)
                    if isinstance(each, Job) and each.image and images != "keep":
                        each = for_this_machine(each, images, is_manifest(data), runs_containers)
                    reader.add(each)
            except ValidationError as error:
                found = (Problem((*path, *p.path), p.cause) for p in problems(error))
                faults += [f"{name}:{document.line_of(p.path)}: {p}" for p in found]
    refuse_all(faults)
    notices = reader.contents.notices
    if notices and reader.contents == Contents(notices=notices):
        refuse_all([*notices, "nothing is left: only a Job or a CronJob can run here"])
    return reader.contents


def _is_for_kubectl(data: Any) -> bool:
    """Not a kind or a version of Klamm's that is misspelt, which must be refused."""
    if not (isinstance(data, dict) and data.get("apiVersion") and data.get("kind")):
        return False
    is_batch = str(data["apiVersion"]).lower().startswith("batch/")
    return not (is_batch or _is_kueues(data) or str(data["kind"]).lower() in ("job", "cronjob"))


def _skipped(data: dict[str, Any]) -> str:
    metadata = data.get("metadata")
    name = metadata.get("name", "") if isinstance(metadata, dict) else ""
    what = printable(f"{data['kind']} {name}".strip())
    return f"kind: skipped {what}, which is not Klamm's; apply it with kubectl"


def _check_has_own_id(data: dict[str, Any]) -> None:
    """A made-up one would differ each time, so a run that is submitted again would be doubled."""
    job = data["job"] if data.get("type") == "submit" else data
    if with_id(job) != job:
        refuse(
            "is required in a pipeline", *(("metadata", "name") if is_manifest(job) else ("id",))
        )


def _for_one_run(item: _Item) -> Sequence[_Item]:
    """Without a cluster, a schedule stands for the run that a trigger would start."""
    return item.jobs_at(format_instant(now_ms())) if isinstance(item, Schedule) else [item]


def refuse_all(faults: list[str]) -> None:
    if len(faults) > MOST_FAULTS:
        faults = [*faults[:MOST_FAULTS], f"and {len(faults) - MOST_FAULTS} more"]
    if faults:
        raise BadInputError("\n".join(faults))


def command_bytes(form: Job | Schedule) -> int:
    """About the size of the command that submits or applies it."""
    return len(form.model_dump_json(exclude_unset=True).encode()) + _ENVELOPE_BYTES


class _Reader:
    def __init__(self) -> None:
        self.contents = Contents()
        self._by_id: dict[str, Job] = {}

    def add(self, item: _Item) -> None:
        if isinstance(item, Scenario):
            self.contents.scenarios.append(item)
        elif isinstance(item, Job):
            self._add_job(item)
        elif isinstance(item, Schedule):
            _check_size("the schedule", command_bytes(item), MAX_COMMAND_BYTES)
            self.contents.schedules.append(item)
        else:
            self.contents.definitions.append(item)

    def _add_job(self, job: Job) -> None:
        _check_size("the job", command_bytes(job), job.size_limit)
        if self._by_id.setdefault(job.id or "", job) != job:
            refuse(f"{job.id} is also the id of an earlier job with a different spec", "id")
        self.contents.jobs.append(job)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        refuse(f"{what} is too large: {size} bytes, and the limit is {limit}")


def _entries(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if is_manifest(data) and str(data.get("kind")).endswith("List"):
        # The API server leaves the kind out of the items of such a list.
        kind = data["kind"].removesuffix("List")
        implied = {"apiVersion": "batch/v1", "kind": kind} if kind in ("Job", "CronJob") else {}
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
    is_command = str(data.get("type")).startswith("apply_")
    return "name" in data or is_command or _is_kueues(data) or _is_schedule(data)


def _is_schedule(data: dict[str, Any]) -> bool:
    return data.get("kind") == "CronJob" or data.get("type") == "schedule" or "cron" in data


def _read(data: Any) -> _Item:
    if not isinstance(data, dict):
        refuse("must be a job or a queue: a mapping of fields, such as `command: echo hello`")
    if _is_kueues(data):
        return cast(Definition, from_kueue(data))
    if _is_schedule(data):
        return read_schedule(data)
    if is_manifest(data):
        return read_job(with_id(data))
    if "steps" in data or "nodes" in data:
        return _read_scenario(data)
    kind = str(data.get("type"))
    if kind in FORMS:
        return FORMS[kind].model_validate(data)
    if kind == "submit" or kind.startswith("apply_"):
        command = read_command(data)
        if isinstance(command, ApplySchedule):
            return command.schedule
        if isinstance(command, SubmitJob | Apply):
            return command.job if isinstance(command, SubmitJob) else definition_of(command)
    if "type" in data and "name" in data and "command" not in data:
        kinds = [*FORMS, "schedule"]
        refuse(f"must be one of {', '.join(kinds)}{suggestion(kind, kinds)}", "type")
    for other, field_name in (("cohort", "parent"), ("flavor", "node_labels")):
        if field_name in data and "name" in data:
            refuse(f"belongs to a {other}; add `type: {other}`", field_name)
    if "id" in data and data["id"] is None:
        # Most likely a template's variable was empty, and a made-up id would run the job again.
        refuse("has no value; leave it out to have one made up", "id")
    as_queue = len(data.keys() & Queue.model_fields.keys())
    is_job = "command" in data or len(data.keys() & Job.model_fields.keys()) >= as_queue
    return read_job(with_id(data)) if is_job else Queue.model_validate(data)
