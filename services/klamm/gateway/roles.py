"""Which commands a token's role allows. Every role may read."""

from collections.abc import Sequence

from klamm.auth.keyring import Token
from klamm.errors import ForbiddenError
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
    queues: dict[tuple[str, str | None], None] = {}
    permitted: list[Command | Result] = []
    for command in commands:
        if command.type == "explain":
            pass
        elif token.role == "read" or not isinstance(command, _FOR_SUBMITTERS):
            raise refusal(token, command.type.replace("_", " "))
        elif isinstance(command, SubmitJob):
            queues[command.job.queue, command.job.namespace] = None
        elif isinstance(command, ScheduleCommand):
            if isinstance(command, ApplySchedule):
                queues |= {(job.queue, job.namespace): None for job in command.schedule.templates}
            command = await _for_own_schedule(token, command, store)
        else:
            found = await store.job_and_spec(command.id, command.uid)
            if found is None:
                permitted.append(_not_found(command))
                continue
            record, namespace = found[0].record, found[0].spec.namespace
            _check_queue(token, record.queue)
            if isinstance(command, UpdateJob) and command.queue:
                queues[command.queue, namespace] = None
            # By the time that the command arrives, the id may name another queue's job.
            command = command.model_copy(update={"uid": record.uid})
        permitted.append(command)

    for queue in await store.resolve(queues) if queues else ():
        _check_queue(token, queue)
    return permitted


async def _for_own_schedule(
    token: Token, command: ScheduleCommand, store: Store
) -> ScheduleCommand:
    """By the time that the command arrives, the name may be that of another queue's schedule."""
    name = key_of(command)
    existing = (await (await store.schedules()).named([name])).get(name)
    for queue in await store.resolve(existing.targets) if existing else ():
        _check_queue(token, queue)
    uid = existing.uid if existing else ""
    if command.uid not in (None, uid):
        raise ForbiddenError(f"token {token.name} may not use an earlier schedule {name}")
    return command.model_copy(update={"uid": uid})


def controls(token: Token, queue: str) -> bool:
    return token.role == "admin" or (token.role == "submit" and queue in token.queues)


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


def _not_found(command: ControlJob | UpdateJob) -> Result:
    message = f"there is no job {command.id}"
    return Result(
        type="not_found", job_id=command.id, request_id=command.request_id, message=message
    )


def _check_queue(token: Token, queue: str) -> None:
    if queue not in token.queues:
        raise ForbiddenError(
            f"token {token.name} may not use queue {queue}, only {', '.join(token.queues)}"
        )
