"""The routes for queues, the other definitions, and nodes."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from klamm.errors import NotFoundError
from klamm.gateway.openapi import takes
from klamm.gateway.routes.parameters import Body, Cluster, DryRun, as_json
from klamm.gateway.routes.sending import Send, answers
from klamm.model.definitions import definition_key
from klamm.service.wall_clock import now_ms
from klamm.view.history import history_of
from klamm.view.store import Store
from klamm_schemas.commands import NodeVerb
from klamm_schemas.forms import printable
from klamm_schemas.queue import FORMS, Kind, Queue
from klamm_schemas.status import NodePage, NodeStatus, QueueHistories, QueueHistory, QueueStatus

router = APIRouter(tags=["sharing"])


class QueueWithStatus(Queue):
    status: QueueStatus


@dataclass
class Queues:
    queues: list[QueueWithStatus]


@router.get("/queues", response_model=Queues)
async def list_queues(cluster: Cluster) -> Response:
    """Each queue's definition, with its use under `status`."""
    queues = (await cluster.store.catalog()).queues(now_ms(), await cluster.store.job_counts())
    return as_json(
        {"queues": [queue.model_dump(mode="json") | {"status": status} for queue, status in queues]}
    )


@router.get("/queues/{name}/history", response_model=QueueHistory)
async def history(cluster: Cluster, name: str) -> Response:
    """A queue's use and share over the last hour, in steps of five seconds."""
    found = await _histories(cluster.store, [name])
    if name not in found:
        raise NotFoundError(f"there is no queue {printable(name)}")
    return as_json(found[name])


@router.get("/queue-histories", response_model=QueueHistories)
async def histories(
    cluster: Cluster,
    names: Annotated[list[str], Query(alias="queue", default_factory=list, max_length=100)],
) -> Response:
    """The same for several queues, without those that do not exist."""
    return as_json(QueueHistories(queues=await _histories(cluster.store, names)))


async def _histories(store: Store, names: list[str]) -> dict[str, QueueHistory]:
    queues = (await store.definitions([definition_key("queue", name) for name in names])).queues
    found = {}
    for queue in filter(None, map(queues.get, names)):
        known = await store.definitions([definition_key("flavor", f.name) for f in queue.flavors])
        pools = {queue.pool, *(flavor.pool for flavor in known.flavors.values() if flavor.pool)}
        found[queue.name] = await history_of(store, queue, sorted(pools), now_ms())
    return found


def _add_kind(kind: Kind, plural: str) -> None:
    async def apply(send: Send, body: Body, dry_run: DryRun = False) -> Response:
        """Create it, or replace its whole definition. Kueue's manifest is taken too."""
        return await send({"type": f"apply_{kind}", kind: body}, dry_run=dry_run)

    async def delete(send: Send, name: str) -> Response:
        """Delete it, unless that would strand a charge."""
        return await send({"type": f"delete_{kind}", "name": name})

    async def listing(cluster: Cluster) -> Response:
        found = (await cluster.store.catalog()).definitions().of_kind(kind)
        return as_json({plural: [found[name] for name in sorted(found)]})

    path, form = f"/{plural}", FORMS[kind]
    router.post(path, name=f"apply_{kind}", openapi_extra=takes(form.__name__), **answers())(apply)
    router.delete(path + "/{name}", name=f"delete_{kind}", **answers())(delete)
    if kind != "queue":
        model = make_dataclass(plural.title(), [(plural, list[form])])  # type: ignore[valid-type]
        router.get(path, name=f"list_{plural}", response_model=model)(listing)


_add_kind("queue", "queues")
_add_kind("cohort", "cohorts")
_add_kind("flavor", "flavors")
_add_kind("alias", "aliases")
_add_kind("priority_class", "priority_classes")
_add_kind("topology", "topologies")


@router.get("/nodes", response_model=NodePage)
async def list_nodes(
    cluster: Cluster,
    search: Annotated[str, Query(description="A part of the pool or the name.")] = "",
    after: str = "",
    limit: Annotated[int | None, Query(ge=1, description="Default: all.")] = None,
) -> Response:
    """List the nodes with their load, by pool and name."""
    catalog = await cluster.store.catalog()
    found = [n for n in catalog.nodes() if search.casefold() in f"{n.pool}/{n.name}".casefold()]
    left = [node for node in found if _sort_key(node) > after.split("/", 2)]
    page = left[:limit]
    following = "/".join(_sort_key(page[-1])) if len(page) < len(left) else None
    samples = await cluster.store.samples()
    nodes = [catalog.with_load(node, samples) for node in page]
    return as_json(NodePage(nodes=nodes, total=len(found), next=following))


@router.post("/nodes/{node}/{verb}", **answers())
async def control_node(
    send: Send,
    node: str,
    verb: NodeVerb,
    pool: str = "default",
    at: Annotated[str | None, Query(description="For `drain`: an ISO time.")] = None,
    reason: str | None = None,
) -> Response:
    """Cordon, uncordon or drain a node. `POST /v1/commands` also chooses nodes by their labels."""
    return await send({"type": verb, "node": node, "pool": pool, "at": at, "reason": reason})


def _sort_key(node: NodeStatus) -> list[str]:
    return [node.pool, node.name, node.executor]
