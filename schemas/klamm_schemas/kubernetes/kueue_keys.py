"""Kueue's labels and annotations on a Job. Each is honoured, or refused by name."""

from collections.abc import Mapping
from typing import Any

from klamm_schemas.forms import FieldPath, refuse
from klamm_schemas.kubernetes import QUEUE_LABEL
from klamm_schemas.kubernetes.base import CANNOT_HONOUR, Metadata
from klamm_schemas.kubernetes.spec import JobSpec
from klamm_schemas.kueue import GROUP
from klamm_schemas.limits import MAX_INTEGER, MAX_LABEL_LENGTH, MAX_LIVE_ATTEMPTS
from klamm_schemas.names import as_name

_PRIORITY_CLASS = f"{GROUP}/priority-class"
_MAX_EXEC_TIME = f"{GROUP}/max-exec-time-seconds"
_MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
_COMPLETIONS_EQUAL = f"{GROUP}/job-completions-equal-parallelism"
_REQUIRED = f"{GROUP}/podset-required-topology"
_PREFERRED = f"{GROUP}/podset-preferred-topology"
_UNCONSTRAINED = f"{GROUP}/podset-unconstrained-topology"

_JOB_LABELS, _JOB_ANNOTATIONS = ("metadata", "labels"), ("metadata", "annotations")
_POD_LABELS = ("spec", "template", "metadata", "labels")
_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")


def _keys(names: str) -> set[str]:
    return {f"{GROUP}/{name}" for name in names.split()}


_KNOWN = {
    _JOB_LABELS: {QUEUE_LABEL, _PRIORITY_CLASS, _MAX_EXEC_TIME},
    # Any job's parallelism can be changed while it runs, which is all that `elastic-job` asks.
    _JOB_ANNOTATIONS: {QUEUE_LABEL, _MIN_PARALLELISM, _COMPLETIONS_EQUAL, *_keys("elastic-job")},
    # Kueue itself writes those in `_keys` here, and does not read the others from a Job's pods.
    _POD_LABELS: {
        QUEUE_LABEL,
        _PRIORITY_CLASS,
        *_keys("podset tas local-queue-name cluster-queue-name"),
    },
    _POD_ANNOTATIONS: {_REQUIRED, _PREFERRED, _UNCONSTRAINED, *_keys("workload")},
}


def without_kueues(pairs: Mapping[str, str]) -> dict[str, str]:
    """For the pod, or a Kueue in its cluster would queue it a second time."""
    return {key: value for key, value in pairs.items() if not _is_kueues(key)}


def fields_of(metadata: Metadata, spec: JobSpec) -> dict[str, Any]:
    """The fields of the job that follow from Kueue's keys."""
    _refuse_unknown(metadata, spec.template.metadata)
    labels, annotations = metadata.labels, metadata.annotations
    queue = _name(labels, QUEUE_LABEL, _JOB_LABELS) or _name(
        annotations, QUEUE_LABEL, _JOB_ANNOTATIONS
    )
    fields: dict[str, Any] = {
        "queue": queue,
        "priority_class": _name(labels, _PRIORITY_CLASS, _JOB_LABELS),
    }
    if seconds := _count(labels, _MAX_EXEC_TIME, _JOB_LABELS):
        own = spec.active_deadline_seconds
        fields["active_deadline"] = seconds if own is None else min(own, seconds)
    if queue:
        # Under Kueue a job is created suspended, which only means that it is queued.
        fields["suspend"] = False
    # Only where it makes a difference, since a deduper of the first release refuses the field.
    if queue and (spec.width > 1 or seconds or spec.active_deadline_seconds):
        fields["on_preemption"] = "requeue"
    return fields | (_gang(metadata, spec) or _start_together(metadata, spec, bool(queue)))


def _is_kueues(key: str) -> bool:
    return key.partition("/")[0].endswith(GROUP)


def _refuse_unknown(job: Metadata, pod: Metadata) -> None:
    written = (job.labels, job.annotations, pod.labels, pod.annotations)
    for (place, known), pairs in zip(_KNOWN.items(), written, strict=True):
        for key in sorted(filter(_is_kueues, pairs.keys() - known)):
            home = next((other for other, keys in _KNOWN.items() if key in keys), None)
            refuse(f"belongs in {'.'.join(home)}" if home else CANNOT_HONOUR, *place, key)


def _start_together(metadata: Metadata, spec: JobSpec, is_queued: bool) -> dict[str, Any]:
    least = _count(metadata.annotations, _MIN_PARALLELISM, _JOB_ANNOTATIONS)
    if least and least > spec.width:
        cause = f"is more than the parallelism of {spec.width}"
        refuse(cause, *_JOB_ANNOTATIONS, _MIN_PARALLELISM)
    if least and metadata.annotations.get(_COMPLETIONS_EQUAL, "").lower() in ("true", "t", "1"):
        cause = "would lower completions to what is admitted, and Klamm runs every index"
        refuse(cause, *_JOB_ANNOTATIONS, _COMPLETIONS_EQUAL)
    least = min(least or (spec.width if is_queued else 1), spec.index_count, MAX_LIVE_ATTEMPTS)
    return {"min_parallelism": least} if least > 1 else {}


def _gang(metadata: Metadata, spec: JobSpec) -> dict[str, Any]:
    """Only a gang is placed by topology."""
    annotations = spec.template.metadata.annotations
    keys = [key for key in (_REQUIRED, _PREFERRED) if key in annotations]
    if not keys:
        return {}
    level, where = annotations[keys[-1]], (*_POD_ANNOTATIONS, keys[-1])
    if len(keys) > 1:
        refuse(f"does not go with {_REQUIRED}", *where)
    if not 0 < len(level) <= MAX_LABEL_LENGTH:
        refuse("must be the name of a node label", *where)
    if spec.is_work_queue or spec.width < spec.index_count or spec.width > MAX_LIVE_ATTEMPTS:
        most = f"no more than parallelism or {MAX_LIVE_ATTEMPTS}"
        refuse(f"makes the pods a gang, so it needs completions, and {most}", *where)
    if _MIN_PARALLELISM in metadata.annotations or spec.max_failed_indexes is not None:
        refuse("makes the pods a gang, which has no minimum and no maxFailedIndexes", *where)
    strength = "required" if keys == [_REQUIRED] else "preferred"
    topology = {"levels": [level], strength: level}
    return {"gang": True, "topology": topology, "stop_after_disconnect": "never"}


def _name(pairs: Mapping[str, str], key: str, place: FieldPath) -> str | None:
    try:
        return as_name(pairs[key]) if pairs.get(key) else None
    except ValueError as error:
        refuse(str(error), *place, key)


def _count(pairs: Mapping[str, str], key: str, place: FieldPath) -> int | None:
    if (text := pairs.get(key)) is None:
        return None
    if not (text.isdecimal() and len(text) < 20 and 0 < int(text) <= MAX_INTEGER):
        refuse("must be a whole number above 0", *place, key)
    return int(text)
