"""Splits a list of commands into rounds, so that a `strict_fifo` queue gets its jobs in order.

Jobs travel on the partitions of their ids, and admission admits the first that it hears of. But a
job's `accepted` event is committed together with its request for quota. So a job that is sent only
after that event cannot pass it, and nor can one that follows it on the same path.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from klamm_schemas.commands import Apply, Command, SubmitJob, key_of
from klamm_schemas.topics import partition_of

Target = tuple[str, str | None]
"""A job's `queue` and `namespace`."""


class _Last(NamedTuple):
    """The latest job of a line."""

    round: int
    path: tuple[int, Target] | None
    """Its partition, and what picks its lane in the deduper's backlog."""


def target_of(submit: SubmitJob) -> Target:
    return submit.job.queue, submit.job.namespace


def rounds_of(
    commands: Sequence[Command], lines: Mapping[Target, str], partitions: int
) -> list[list[int]]:
    """The positions of the commands in each round. Each goes in the earliest that it can.

    `lines` has the queue of each target whose jobs must keep their order.
    """
    if not lines:
        return [list(range(len(commands)))]
    rounds: list[list[int]] = []
    round_of_key: dict[str, int] = {}
    last_of_line: dict[str, _Last] = {}
    after_definitions = 0
    for position, command in enumerate(commands):
        key = key_of(command)
        number = round_of_key.get(key, 0)
        if isinstance(command, SubmitJob):
            # A job fails if a dependency stays missing for too long.
            for parent in command.job.parents:
                number = max(number, round_of_key.get(parent, 0))
            if line := lines.get(target_of(command)):
                path = partition_of(key, partitions), target_of(command)
                number = max(number, after_definitions)
                if last := last_of_line.get(line):
                    number = max(number, last.round if last.path == path else last.round + 1)
                # In the backlog it would follow an earlier command for its id into another lane.
                last_of_line[line] = _Last(number, None if key in round_of_key else path)
        elif isinstance(command, Apply):
            # A job asks for no quota until its queue exists.
            after_definitions = max(after_definitions, number + 1)
        round_of_key[key] = number
        if number == len(rounds):
            rounds.append([])
        rounds[number].append(position)
    return rounds
