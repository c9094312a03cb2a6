"""Takes from a cluster with one partition all that a test has left there."""

from typing import Any

from aiokafka.admin import RecordsToDelete

from klamm.client.blocking import Client
from klamm.client.queries import Plural
from klamm.errors import KlammError
from klamm.model.definitions import DEFAULT_QUEUE
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import offset_ranges
from klamm.service.settings import ServiceSettings
from klamm.testing.waiting import run_apart, wait_until
from klamm_schemas.topics import DEAD_LETTERS, EVENTS

_IN_ORDER_OF_DELETION: tuple[Plural, ...] = (
    "aliases",
    "queues",
    "cohorts",
    "flavors",
    "topologies",
    "priority_classes",
)


def empty(client: Client, kafka: str) -> None:
    # A flood is carried out a little at a time, and a schedule may start one more run.
    while _delete_jobs_and_schedules(client):
        pass
    commands: list[dict[str, Any]] = [{"type": "apply_queue", "queue": {"name": DEFAULT_QUEUE}}]
    # A private queue cannot be deleted.
    for queue in client.definitions("queues"):
        if queue.get("private"):
            commands.append({"type": "apply_queue", "queue": {"name": queue["name"]}})
    for plural in _IN_ORDER_OF_DELETION:
        found = [(each["type"], each["name"]) for each in client.definitions(plural)]
        kept = ("queue", DEFAULT_QUEUE)
        commands += [{"type": f"delete_{k}", "name": n} for k, n in found if (k, n) != kept]
    commands += [
        {"type": "uncordon", "node": node.name, "pool": node.pool}
        for node in client.nodes()
        if node.state == "cordoned" or node.drain_at
    ]
    wait_until(lambda: _all_succeed(client, commands), "the definitions to be deleted")
    run_apart(_delete_events(kafka))


def _delete_jobs_and_schedules(client: Client) -> bool:
    """Returns whether there were any."""
    # Once the view shows this marker, it shows what the test had sent before it.
    marker = client.wait(client.submit(command="true", completions=0))
    names = [schedule.name for schedule in client.schedules()]
    jobs = list(client.jobs())
    commands = [{"type": "delete_schedule", "name": name} for name in names]
    commands += [{"type": "delete", "id": job.id, "uid": job.uid} for job in jobs]
    results = list(client.send(commands))
    if any(result.type == "pending" for result in results):
        raise KlammError("the test cluster does not answer; its logs may say why")
    for job in jobs:
        if job.finished_at is None:
            client.wait(job)
    return bool(names) or any(job.uid != marker.uid for job in jobs)


def _all_succeed(client: Client, commands: list[dict[str, Any]]) -> bool:
    """A queue is refused until admission has heard that its last job has gone."""
    return not [
        result for result in client.send(commands) if result.type in ("rejected", "pending")
    ]


async def _delete_events(kafka: str) -> None:
    clients = Clients(ServiceSettings.model_construct(kafka=kafka), "testing")
    places = [clients.topic_partition(topic.name, 0) for topic in (EVENTS, DEAD_LETTERS)]
    found = await offset_ranges(clients, places)
    async with clients.admin() as admin:
        await admin.delete_records({place: RecordsToDelete(found[place].end) for place in places})
