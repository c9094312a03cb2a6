"""Warns of a name that seems misspelt, and of other reasons for a job to wait for ever."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from threading import Thread
from typing import TYPE_CHECKING

from klamm.cli.render.text import print_note
from klamm.errors import KlammError
from klamm_schemas.job import Job
from klamm_schemas.queue import Alias, Definition, Queue

if TYPE_CHECKING:
    from klamm.client.blocking import Client

_STANDARD_RESOURCES = ("cpu", "memory", "gpu", "ephemeral-storage")
_SYNONYMS = {
    **dict.fromkeys(("cores", "ncpus", "threads"), "cpu"),
    **dict.fromkeys(("mem", "ram"), "memory"),
    **dict.fromkeys(("disk", "storage"), "ephemeral-storage"),
}
_NEAR, _VERY_NEAR = 0.6, 0.8
"""How alike two names must be: if the first is known to be wrong, and if it may be right."""
_LOOKUP_PATIENCE_S = 5


def warn_without_cluster(
    jobs: Sequence[Job], definitions: Sequence[Definition], offered: Collection[str] = ()
) -> None:
    """A name that is like no other may exist on a cluster, so it passes."""
    defined = _queue_names(definitions)
    for queue in _unknown_queues(jobs, defined):
        if hint := _hint(queue, defined, _VERY_NEAR):
            print_note(f"warning: queue {queue} is not defined here{hint}")
    _warn_of_near_resources(_unknown_resources(jobs, offered), offered)


def warn_on_cluster(
    client: "Client", jobs: Sequence[Job], definitions: Sequence[Definition]
) -> None:
    """Asks the cluster only about unusual names, and gives up soon if it does not answer."""
    defined, resources = _queue_names(definitions), _unknown_resources(jobs, ())
    classes = {job.priority_class for job in jobs if job.priority_class}
    gangs = [job for job in jobs if job.gang and job.image and job.disconnect_limit]
    if not (resources or classes or gangs or _unknown_queues(jobs, defined)):
        return
    answers: list[list[str]] = []

    def ask() -> None:
        with suppress(KlammError):
            warnings = [*_of_queues(client, jobs, defined), *_of_resources(client, resources)]
            answers.append([*warnings, *_of_classes(client, classes), *_of_gangs(client, gangs)])

    # A daemon, so that the command does not wait for a late answer when it exits.
    asking = Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_LOOKUP_PATIENCE_S)
    if answers:
        for warning in answers[0]:
            print_note(f"warning: {warning}")
    else:
        warn_without_cluster(jobs, definitions)


def _of_queues(client: "Client", jobs: Sequence[Job], defined: set[str]) -> Iterator[str]:
    known = set(defined)
    for plural in ("queues", "aliases"):
        if _unknown_queues(jobs, known):
            known.update(definition["name"] for definition in client.definitions(plural))
    for queue in _unknown_queues(jobs, known):
        hint = _hint(queue, known, _NEAR) or "; `klamm queue list` shows those that do"
        yield f"queue {queue} does not exist, so the job waits until it does{hint}"


def _of_resources(client: "Client", resources: list[str]) -> Iterator[str]:
    offered = {name for node in client.nodes() for name in node.resources} if resources else set()
    for name in resources:
        if name not in offered:
            hint = _hint(name, {*offered, *_STANDARD_RESOURCES}, _NEAR)
            yield f"no node has the resource {name}, so the job waits for one that does{hint}"


def _of_classes(client: "Client", classes: set[str]) -> Iterator[str]:
    known = {each["name"] for each in client.definitions("priority_classes")} if classes else set()
    for name in sorted(classes - known):
        hint = _hint(name, known, _NEAR)
        yield f"priority class {name} does not exist, so the job waits until it does{hint}"


def _of_gangs(client: "Client", gangs: list[Job]) -> Iterator[str]:
    # Any other executor has the name of its one node.
    if gangs and (nodes := client.nodes()) and all(node.name != node.executor for node in nodes):
        yield "a gang runs on Kubernetes only with `stop_after_disconnect: never`, so it waits"


def _warn_of_near_resources(resources: list[str], offered: Collection[str]) -> None:
    for name in resources:
        if hint := _hint(name, {*offered, *_STANDARD_RESOURCES}, _VERY_NEAR):
            print_note(
                f"warning: {name} is no standard resource, and needs a node that has it{hint}"
            )


def _queue_names(definitions: Iterable[Definition]) -> set[str]:
    return {"default", *(d.name for d in definitions if isinstance(d, Queue | Alias))}


def _unknown_queues(jobs: Iterable[Job], known: set[str]) -> list[str]:
    unknown = (
        job.queue
        for job in jobs
        if job.queue not in known
        and not (job.namespace and f"{job.namespace}.{job.queue}" in known)
    )
    return list(dict.fromkeys(unknown))


def _unknown_resources(jobs: Iterable[Job], offered: Collection[str]) -> list[str]:
    asked = dict.fromkeys(name for job in jobs for name, n in job.resources.items() if n)
    return [name for name in asked if name not in _STANDARD_RESOURCES and name not in offered]


def _hint(name: str, known: Collection[str], likeness: float) -> str:
    by_lower = {other.lower(): other for other in sorted(known)}
    word = name.lower()
    if _SYNONYMS.get(word) in by_lower:
        word = _SYNONYMS[word]
    close = get_close_matches(word, by_lower, n=1, cutoff=likeness)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""
