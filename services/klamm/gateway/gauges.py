"""Metrics of queues and nodes, read from the view as they are scraped, and the services' lag."""

import asyncio
from collections import Counter
from contextlib import suppress

from prometheus_client import Gauge
from redis.exceptions import RedisError

from klamm.gateway.monitor import Monitor
from klamm.service.wall_clock import now_ms
from klamm.view.catalog import Catalog
from klamm.view.condition import NotReadyError
from klamm.view.counts import JobCounts
from klamm.view.store import Store
from klamm_schemas.quantities import parse_quantity

_TIMEOUT_S = 3
_OF_QUOTA = ("queue", "flavor", "resource")

NOMINAL = Gauge("klamm_quota_nominal", "A queue's own quota.", _OF_QUOTA)
USED = Gauge("klamm_quota_used", "What a queue is charged, borrowing included.", _OF_QUOTA)
WAITING = Gauge("klamm_queue_waiting_jobs", "Jobs that wait for quota.", ["queue"])
RUNNING = Gauge("klamm_queue_running_jobs", "Jobs of which an attempt runs.", ["queue"])
PENDING = Gauge("klamm_queue_pending_jobs", "Jobs that wait for quota or for nodes.", ["queue"])
SHARE = Gauge("klamm_queue_share", "Its largest fraction of any resource.", ["queue", "pool"])
FAIR_SHARE = Gauge("klamm_queue_fair_share", "What its weight entitles it to.", ["queue", "pool"])
BUDGET = Gauge("klamm_budget_hours", "A queue's budget for one period.", ["queue", "resource"])
BUDGET_LEFT = Gauge("klamm_budget_left_hours", "What is left of it.", ["queue", "resource"])
NODES = Gauge("klamm_nodes", "Nodes by state.", ["pool", "state"])
LAG_RECORDS = Gauge("klamm_service_lag_records", "Offsets not dealt with yet.", ["service"])
LAG_SECONDS = Gauge("klamm_service_lag_seconds", "How long the oldest has waited.", ["service"])
_OF_QUEUES = (NOMINAL, USED, WAITING, RUNNING, PENDING, SHARE, FAIR_SHARE, BUDGET, BUDGET_LEFT)


async def refresh_gauges(store: Store, monitor: Monitor) -> None:
    """If the view is unavailable, the gauges are cleared so that none is stale."""
    catalog = counts = None
    with suppress(RedisError, NotReadyError, TimeoutError):
        catalog = await asyncio.wait_for(store.catalog(), _TIMEOUT_S)
        counts = await asyncio.wait_for(store.job_counts(), _TIMEOUT_S)
    for gauge in (*_OF_QUEUES, NODES, LAG_RECORDS, LAG_SECONDS):
        gauge.clear()
    if catalog:
        _set(catalog, counts)
    for service, lag in monitor.lags().items():
        LAG_RECORDS.labels(service).set(lag.records)
        LAG_SECONDS.labels(service).set(lag.seconds)


def _set(catalog: Catalog, job_counts: JobCounts | None) -> None:
    for queue, status in catalog.queues(now_ms()):
        WAITING.labels(queue.name).set(status.waiting_jobs)
        if job_counts:
            RUNNING.labels(queue.name).set(job_counts.running(queue.name))
            PENDING.labels(queue.name).set(job_counts.pending(queue.name))
        for use in status.resources:
            labels = queue.name, use.flavor or "", use.resource
            USED.labels(*labels).set(float(parse_quantity(use.used)))
            if use.nominal is not None:
                NOMINAL.labels(*labels).set(float(parse_quantity(use.nominal)))
        for share in status.shares:
            SHARE.labels(queue.name, share.pool).set(share.share)
            FAIR_SHARE.labels(queue.name, share.pool).set(share.fair_share)
        for budget in status.budget:
            BUDGET.labels(queue.name, budget.resource).set(budget.hours)
            BUDGET_LEFT.labels(queue.name, budget.resource).set(budget.left_hours)
    counts = Counter((node.pool, node.state) for node in catalog.nodes())
    for pool in {pool for pool, _ in counts}:
        # Those at 0 too, or an alert on a rise would miss the first.
        for state in ("ready", "cordoned", "lost"):
            NODES.labels(pool, state).set(counts[pool, state])
