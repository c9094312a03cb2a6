"""Which commands a token's role allows. Every role may read."""

from collections.abc import Sequence

from klamm.auth.keyring import Token
from klamm.errors import ForbiddenError
from klamm.model.definitions import definition_key
from klamm.view.store import Store
from klamm_schemas.commands import Command, ControlJob, SubmitJob, UpdateJob
from klamm_schemas.result import Result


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
        elif token.role == "read" or not isinstance(command, SubmitJob | ControlJob | UpdateJob):
            raise refusal(token, command.type.replace("_", " "))
        elif isinstance(command, SubmitJob):
            queues[command.job.queue, command.job.namespace] = None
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

    names = {f"{space}.{name}" for name, space in queues if space} | {name for name, _ in queues}
    if names:
        aliases = await store.definitions([definition_key("alias", name) for name in names])
        for name, namespace in queues:
            _check_queue(token, aliases.resolve(name, namespace))
    return permitted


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
