"""Which commands a token's role, queues and user allow. Every role may read."""

from collections.abc import Sequence

from klamm.auth.keyring import Token
from klamm.errors import ForbiddenError
from klamm.gateway.privacy import no_such_job
from klamm.view.store import Store
from klamm_schemas.commands import (
    ApplySchedule,
    Command,
    ControlJob,
    ScheduleCommand,
    SubmitJob,
    UpdateJob,
    key_of,
)
from klamm_schemas.job import Job
from klamm_schemas.result import Result

_FOR_SUBMITTERS = SubmitJob | ControlJob | UpdateJob | ScheduleCommand


async def authorize(
    token: Token, commands: Sequence[Command], store: Store
) -> list[Command | Result]:
    """Returns each command as it should be sent, or a `not_found` result if its job is unknown.

    Raises if any one is not allowed.
    """
    if token.role == "admin":
        return list(commands)
    new_jobs: list[Job] = []
    parents: set[str] = set()
    queues: dict[tuple[str, str | None], None] = {}
    permitted: list[Command | Result] = []
    for command in commands:
        if command.type == "explain":
            pass
        elif token.role == "read" or not isinstance(command, _FOR_SUBMITTERS):
            raise refusal(token, command.type.replace("_", " "))
        elif isinstance(command, SubmitJob):
            command = command.model_copy(update={"job": _without_user(token, command.job)})
            new_jobs.append(command.job)
            parents.update(command.job.parents)
        elif isinstance(command, ScheduleCommand):
            if isinstance(command, ApplySchedule):
                command = _schedule_without_users(token, command)
                new_jobs += command.schedule.templates
                parents.update(_outside_parents(command.schedule.templates))
            permitted.append(await _for_own_schedule(token, command, store))
            continue
        else:
            found = await store.job_and_spec(command.id, command.uid)
            if found is None:
                permitted.append(no_such_job(command.id, command.request_id))
                continue
            record, namespace = found[0].record, found[0].spec.namespace
            _check_queue(token, record.queue)
            check_user(token, record.user, f"job {record.job_id}")
            if isinstance(command, UpdateJob) and command.queue:
                queues[command.queue, namespace] = None
            # By the time that the command arrives, the id may name another queue's job.
            command = command.model_copy(update={"uid": record.uid})
        permitted.append(command)
    queues |= {(job.queue, job.namespace): None for job in new_jobs}
    for queue in await store.resolve(queues) if queues else ():
        _check_queue(token, queue)
    # A job's fate would tell that of a hidden job on which it depends.
    for job_id in await store.hidden_among(parents):
        raise ForbiddenError(f"token {token.name} may not see job {job_id}, or depend on it")
    return permitted


def _without_user(token: Token, job: Job) -> Job:
    """A token's user travels in the header, which counts only for a job that names none."""
    if token.user is None or job.user is None:
        return job
    return job.model_copy(update={"user": None})


def _schedule_without_users(token: Token, command: ApplySchedule) -> ApplySchedule:
    schedule = command.schedule
    jobs = [_without_user(token, job) for job in schedule.templates]
    schedule = schedule.model_copy(update={"job": jobs[0]} if schedule.job else {"jobs": jobs})
    return command.model_copy(update={"schedule": schedule})


def _outside_parents(stages: Sequence[Job]) -> set[str]:
    """The ids of a run's own stages get a prefix, and so name no other job."""
    return {parent for job in stages for parent in job.parents} - {job.id or "" for job in stages}


async def _for_own_schedule(
    token: Token, command: ScheduleCommand, store: Store
) -> ScheduleCommand | Result:
    """By the time that the command arrives, the name may be that of another queue's schedule."""
    name = key_of(command)
    existing = (await (await store.schedules()).named([name])).get(name)
    if existing and await store.hides_any(existing.targets):
        if isinstance(command, ApplySchedule):
            raise ForbiddenError(f"the name {name} is taken; use another")
        message = f"there is no schedule {name}"
        return Result(type="not_found", request_id=command.request_id, message=message)
    if existing:
        for queue in await store.resolve(existing.targets):
            _check_queue(token, queue)
        check_user(token, existing.user, f"schedule {name}")
    uid = existing.uid if existing else ""
    if command.uid not in (None, uid):
        raise ForbiddenError(f"token {token.name} may not use an earlier schedule {name}")
    return command.model_copy(update={"uid": uid})


def controls(token: Token, queue: str, user: str | None) -> bool:
    if token.role == "admin":
        return True
    return token.role == "submit" and queue in token.queues and token.user in (None, user)


def check_user(token: Token, user: str | None, what: str) -> None:
    if token.user not in (None, user):
        whose = "has no user" if user is None else f"belongs to {user}"
        raise ForbiddenError(f"token {token.name} is for {token.user} alone, and {what} {whose}")


def users_to_control(token: Token, named: Sequence[str]) -> Sequence[str]:
    """The users whose jobs a command with filters looks for. None at all means every one."""
    for user in named:
        check_user(token, user, "a job that this would choose")
    return named if token.user is None else [token.user]


def queues_to_control(token: Token, named: Sequence[str], verb: str) -> Sequence[str]:
    """The queues in which a command with filters looks for jobs. None at all means every one."""
    if token.role == "admin":
        return named
    if token.role == "read" or not token.queues:
        raise refusal(token, verb)
    for queue in named:
        _check_queue(token, queue)
    return named or token.queues


def refusal(token: Token, what: str) -> ForbiddenError:
    return ForbiddenError(f"token {token.name} has the role {token.role}, which may not {what}")


def _check_queue(token: Token, queue: str) -> None:
    if queue not in token.queues:
        raise ForbiddenError(
            f"token {token.name} may not use queue {queue}, only {', '.join(token.queues)}"
        )
