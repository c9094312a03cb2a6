"""Turns a job as written into a `JobSpec`, in which equal jobs are equal, however spelt."""

from datetime import timedelta
from hashlib import blake2b

from msgspec.structs import replace

from klamm_schemas.codec import decode, encode, encode_changes, shared_changes
from klamm_schemas.commands import ApplySchedule, SubmitJob, key_of
from klamm_schemas.durations import to_epoch_ms, to_ms
from klamm_schemas.index_sets import parse_index_set
from klamm_schemas.job import Job, Reschedule, SuccessRule
from klamm_schemas.json_text import read_json
from klamm_schemas.kubernetes import QUEUE_LABEL
from klamm_schemas.pod import Pod
from klamm_schemas.private.messages import ScheduleContents, ScheduleOrder, Submission
from klamm_schemas.private.schedules import SubmittedSchedule, Timing
from klamm_schemas.private.spec import (
    Delays,
    ExitRule,
    Goal,
    JobSpec,
    Launch,
    MemoryGrowth,
    Needs,
    PodFields,
    Rules,
)
from klamm_schemas.quantities import to_amounts, to_milli
from klamm_schemas.queue import JobDefaults
from klamm_schemas.selection import Selection

_DEFAULT_DELAYS = Delays()


def submission_of(command: SubmitJob) -> Submission:
    job = command.job
    parents = sorted(job.parents.items()) if job.depends_on else ()
    spec = JobSpec(
        labels=dict(sorted(job.labels.items())),
        completions=job.index_count,
        selected=_selected(job),
        depends_on=tuple(parent_id for parent_id, _ in parents),
        preemptible=job.preemptible,
        namespace=job.namespace,
        needs=Needs.of(job),
        rules=_rules(job),
        launch=encode_changes(_launch(job)).decode(),
        rows=tuple(encode(dict(sorted(row.items()))).decode() for row in job.each or ()),
        conditions=tuple(parent for parent in parents if parent[1] != "succeeded"),
        not_before_ms=None if job.not_before is None else to_epoch_ms(job.not_before),
        priority_class=job.priority_class,
    )
    return Submission(
        job_id=key_of(command),
        queue=job.queue,
        priority=job.priority,
        parallelism=job.effective_parallelism,
        suspend=job.suspend,
        spec=spec,
        # Without the user, since a gateway that does not know the field could not rerun the job.
        submitted=job.model_dump_json(exclude_unset=True, exclude={"user"}),
        request_id=command.request_id,
        user=job.user,
    )


def with_defaults(submission: Submission, defaults: JobDefaults) -> Submission:
    """Raises `ValueError`. Only the job as it was written tells what it has left out."""
    job = Job.model_validate(read_json(submission.submitted.encode()))
    limits, had_timeout = job.limits or {}, job.timeout is not None
    given = {name: min(own, limits.get(name, own)) for name, own in defaults.resources.items()}
    job = job.model_copy(
        update={"timeout": job.timeout or defaults.timeout, "resources": given | job.resources}
    )
    launch = encode_changes(_launch(job)).decode()
    spec = replace(submission.spec, needs=Needs.of(job), rules=_rules(job), launch=launch)
    spec = replace(spec, has_default_timeout=job.timeout is not None and not had_timeout)
    return replace(submission, spec=spec)


def order_of(command: ApplySchedule, user: str | None) -> ScheduleOrder:
    schedule = command.schedule
    text = schedule.model_dump_json(exclude_unset=True, exclude={"paused"})
    targets = ((job.queue, job.namespace, job.priority) for job in schedule.templates)
    timeouts_ms = (
        (job.queue, job.namespace, to_ms(job.timeout)) for job in schedule.templates if job.timeout
    )
    contents = ScheduleContents(
        submitted=SubmittedSchedule(schedule=text, user=user),
        timing=Timing(
            cron=schedule.cron,
            time_zone=schedule.time_zone,
            overlap=schedule.overlap,
            catch_up_ms=to_ms(schedule.catch_up),
        ),
        is_paused=schedule.paused,
        targets=tuple(dict.fromkeys(targets)),
        timeouts_ms=tuple(dict.fromkeys(timeouts_ms)),
    )
    return ScheduleOrder("apply", schedule.name, command.uid, command.request_id, contents)


def digest_of(submission: Submission) -> str:
    text = _without_defaults(_essence(submission.spec))
    text += f"{submission.queue}/{submission.priority}/{submission.parallelism}".encode()
    return blake2b(text, digest_size=12).hexdigest()


def _without_defaults(spec: JobSpec) -> bytes:
    """So that a field added by a later release changes no digest.

    It is what `encode_changes` gives, in a fraction of the time.
    """
    shared = {"needs": shared_changes(spec.needs), "rules": shared_changes(spec.rules)}
    return encode(replace(spec, **shared)).replace(b'"version":1,', b"", 1)


def _essence(spec: JobSpec) -> JobSpec:
    """Without what jobs have that were stored before it was passed on: limits, which follow from
    resources, the optional fields of a manifest's pod, what follows from Kueue's label, and which
    job it replaces."""
    if QUEUE_LABEL in spec.labels:
        rules = replace(spec.rules, min_parallelism=1, requeues_on_preemption=False)
        spec = replace(spec, rules=rules)
    if spec.replaces:
        spec = replace(spec, replaces=None)
    if '"limits_milli"' not in spec.launch and '"pod"' not in spec.launch:
        return spec
    launch = decode(Launch, spec.launch)
    pod = launch.pod if "pods" in spec.needs.features else None
    return replace(spec, launch=encode(replace(launch, limits_milli=(), pod=pod)).decode())


def _selected(job: Job) -> tuple[int, str] | None:
    if job.indexes is None:
        return None
    selection = Selection.parse(job.indexes, job.index_count)
    return selection.size, str(selection)


def _launch(job: Job) -> Launch:
    return Launch(
        command=job.command,
        working_dir=job.working_dir or None,
        image=job.image or None,
        args=job.args,
        env=dict(sorted(job.env.items())),
        templated=job.templated,
        matrix=job.matrix or {},
        timeout_ms=_optional_ms(job.timeout),
        stop_grace_ms=to_ms(job.stop_grace),
        stop_after_disconnect_ms=_optional_ms(job.disconnect_limit),
        secrets=dict(sorted(job.secrets.items())),
        limits_milli=to_amounts(job.enforced),
        pod=None if job.pod is None else _pod(job.pod),
        files=dict(sorted(job.files.items())),
        stall_timeout_ms=_optional_ms(job.stall_timeout),
    )


def _pod(pod: Pod) -> PodFields:
    labels, annotations = (dict(sorted(pairs.items())) for pairs in (pod.labels, pod.annotations))
    return PodFields(labels, annotations, pod.spec, pod.container)


def _rules(job: Job) -> Rules:
    disconnect = job.disconnect_limit
    return Rules(
        ttl_ms=None if job.ttl_after_finished == "never" else to_ms(job.ttl_after_finished),
        backoff_limit=job.backoff_limit,
        backoff_limit_per_index=job.backoff_limit_per_index if job.limits_retries else 0,
        max_failed_indexes=job.max_failed_indexes,
        exit_rules=tuple(
            ExitRule(
                rule.action,
                tuple(sorted(rule.exit_codes or rule.not_exit_codes or ())),
                inverted=rule.exit_codes is None,
            )
            for rule in job.failure_policy
        ),
        goals=tuple(_goal(rule, job.index_count) for rule in job.success_policy),
        delays=_delays(job.reschedule) if job.reschedule else _DEFAULT_DELAYS,
        active_deadline_ms=_optional_ms(job.active_deadline),
        completion_mode=job.completion_mode,
        fence_ms=to_ms(disconnect + job.stop_grace) if disconnect else None,
        runtime_ms=to_ms(job.timeout + job.stop_grace) if job.timeout else None,
        requeues_on_timeout=job.on_timeout == "requeue",
        memory_growth=_memory_growth(job),
        min_parallelism=job.min_parallelism,
        requeues_on_preemption=job.on_preemption == "requeue",
    )


def _memory_growth(job: Job) -> MemoryGrowth | None:
    if job.memory_after_oom is None:
        return None
    return MemoryGrowth(
        factor=job.memory_after_oom.factor,
        max_milli=to_milli(job.memory_after_oom.max),
        first_request_milli=to_milli(job.resources["memory"]),
        first_limit_milli=to_milli(job.enforced["memory"]),
    )


def _goal(rule: SuccessRule, completions: int) -> Goal:
    indexes = rule.succeeded_indexes
    intervals = [(0, completions - 1)] if indexes is None else parse_index_set(indexes)
    size = sum(last - first + 1 for first, last in intervals)
    return Goal(tuple(intervals), rule.succeeded_count or size)


def _delays(policy: Reschedule) -> Delays:
    first_ms = to_ms(policy.delay)
    max_ms = _DEFAULT_DELAYS.max_ms if policy.max_delay is None else to_ms(policy.max_delay)
    return Delays(
        function=policy.delay_function,
        first_ms=first_ms,
        max_ms=max(first_ms, max_ms),
        attempts=policy.attempts,
        interval_ms=_optional_ms(policy.interval),
    )


def _optional_ms(duration: timedelta | None) -> int | None:
    return None if duration is None else to_ms(duration)
