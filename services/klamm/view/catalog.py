"""What the records of `catalog` say, taken together."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace

from klamm.model.budgets import Balance
from klamm.model.definitions import Definitions
from klamm.model.shares import ShareAccount, ShareTree
from klamm.view.counts import JobCounts
from klamm.view.samples import Samples, measurement_of
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import address_of
from klamm_schemas.private.records import (
    EXECUTOR_KEY,
    LOAD_KEY,
    SHARE_KEY,
    USE_KEY,
    NodeList,
    NodeLoad,
    QueueShare,
    QueueUse,
)
from klamm_schemas.quantities import format_milli, parse_quantity, to_milli
from klamm_schemas.queue import Queue
from klamm_schemas.status import LoadedNode, NodeStatus, PoolShare, QueueStatus, QuotaUse


class Catalog:
    def __init__(self, records: Mapping[str, bytes]) -> None:
        self._records = records

    def definitions(self) -> Definitions:
        definitions = Definitions()
        definitions.restore(self._records)
        return definitions

    def nodes(self) -> list[NodeStatus]:
        lists = (decode(NodeList, value) for value in self._under(EXECUTOR_KEY))
        nodes = (node for entry in lists for node in entry.nodes)
        return sorted(nodes, key=lambda node: (node.pool, node.name, node.executor))

    def with_load(self, node: NodeStatus, samples: Samples | None = None) -> LoadedNode:
        value = self._records.get(f"{LOAD_KEY}{address_of(node.pool, node.executor)}/{node.name}")
        load = decode(NodeLoad, value) if value else NodeLoad(attempts=0, used_milli=())
        used = dict(load.used_milli)
        totals = {name: to_milli(parse_quantity(total)) for name, total in node.resources.items()}
        return LoadedNode(
            **asdict(node),
            attempts=load.attempts,
            used={name: format_milli(milli) for name, milli in used.items()},
            load={name: used.get(name, 0) / total for name, total in totals.items() if total},
            # The last samples of a node outlive its attempts by a few seconds.
            measured=measurement_of(samples.of_node(node)) if samples and load.attempts else None,
        )

    def queues(
        self, now_ms: int, counts: JobCounts | None = None
    ) -> list[tuple[Queue, QueueStatus]]:
        definitions = self.definitions()
        queues = definitions.queues
        uses = {use.queue: use for use in (decode(QueueUse, v) for v in self._under(USE_KEY))}
        found = (decode(QueueShare, value) for value in self._under(SHARE_KEY))
        shares = _shares([share for share in found if share.queue in queues], definitions)
        listed = []
        for name, queue in sorted(queues.items()):
            status = _status(queue, uses.get(name, QueueUse(queue=name)), shares[name], now_ms)
            if counts:
                running, pending = counts.running(name), counts.pending(name)
                status = replace(status, running_jobs=running, pending_jobs=pending)
            listed.append((queue, status))
        return listed

    def _under(self, prefix: str) -> list[bytes]:
        return [value for key, value in self._records.items() if key.startswith(prefix)]


def _shares(active: list[QueueShare], definitions: Definitions) -> dict[str, list[PoolShare]]:
    """By queue."""
    trees: dict[str, ShareTree] = defaultdict(lambda: ShareTree(definitions))
    accounts = {share: ShareAccount(share.queue) for share in sorted(active, key=lambda s: s.pool)}
    for share, account in accounts.items():
        trees[share.pool].add(account, definitions.queues[share.queue])
    shares = defaultdict(list)
    for share, account in accounts.items():
        shares[share.queue].append(
            PoolShare(
                pool=share.pool,
                share=share.share,
                fair_share=account.fair_share,
                share_with_past_use=share.share_with_past_use,
            )
        )
    return shares


def _status(queue: Queue, use: QueueUse, shares: list[PoolShare], now_ms: int) -> QueueStatus:
    used = Counter({(flavor, name): amount for flavor, name, amount in use.used_milli})
    nominal = {key: to_milli(quota.nominal) for key, quota in queue.quotas().items()}
    resources = [
        QuotaUse(
            flavor=key[0] or None,
            resource=key[1],
            nominal=format_milli(nominal[key]) if key in nominal else None,
            used=format_milli(used[key]),
            borrowed=format_milli(max(0, used[key] - nominal.get(key, used[key]))),
        )
        for key in dict.fromkeys((*nominal, *used))
    ]
    return QueueStatus(
        admitted_jobs=use.admitted_jobs,
        waiting_jobs=use.waiting_jobs,
        resources=resources,
        shares=shares,
        budget=Balance(queue.budget, use.spendings, now_ms).uses() if queue.budget else [],
    )
