"""Quota and room, counted from scratch from the stored records, to hold the cores against."""

import json
from collections import Counter

from klamm.model.definitions import Definitions


def milli(quantity):
    return None if quantity is None else int(quantity * 1000)


class QuotaRecount:
    """An account is a queue or a cohort: its kind and its name."""

    def __init__(self, stored):
        self.known = Definitions()
        self.known.restore(stored)
        for name in json.loads(stored.get("~retirement", '{"queues": []}'))["queues"]:
            del self.known.queues[name]
        self.jobs = [json.loads(value) for key, value in stored.items() if key[0] != "~"]

    def definition(self, account):
        return self.known.of_kind(account[0]).get(account[1])

    def quota(self, account, key):
        definition = self.definition(account)
        return definition.quotas().get(key) if definition else None

    def parent(self, account):
        definition = self.definition(account)
        name = definition and (definition.cohort if account[0] == "queue" else definition.parent)
        return ("cohort", name) if name else None

    def children(self, account):
        defined = [("queue", n) for n in self.known.queues] + [
            ("cohort", n) for n in self.known.cohorts
        ]
        return [other for other in defined if self.parent(other) == account]

    def total(self, account, key):
        quota = self.quota(account, key)
        lent = (self.total(c, key) - self.private(c, key) for c in self.children(account))
        return (milli(quota.nominal) if quota else 0) + sum(lent)

    def private(self, account, key):
        quota, definition = self.quota(account, key), self.definition(account)
        if quota and account[0] == "queue":
            is_whole = all(flavor.name in self.known.flavors for flavor in definition.flavors)
            if definition.stop_policy != "none" or not is_whole:
                return self.total(account, key)
        if quota is None or quota.lending_limit is None:
            return 0
        return max(0, self.total(account, key) - milli(quota.lending_limit))

    def used(self, account, key):
        if account[0] == "queue":
            own = (job for job in self.jobs if job["queue"] == account[1])
            return sum(self.charge(job).get(key, 0) * job["slots"] for job in own)
        beyond = (self.used(c, key) - self.private(c, key) for c in self.children(account))
        return sum(max(0, amount) for amount in beyond)

    def charge(self, job):
        keys = {(f, name): n for f in ("", *job["flavors"]) for name, n in job["resources_milli"]}
        return {key: n for key, n in keys.items() if self.quota(("queue", job["queue"]), key)}

    def check_grant(self, job):
        """A cut may leave anything overdrawn, but a grant never draws on what is not there."""
        for key in self.charge(job):
            account = ("queue", job["queue"])
            while account:
                quota, parent = self.quota(account, key), self.parent(account)
                beyond = (quota and milli(quota.borrowing_limit)) if parent else 0
                used = self.used(account, key)
                assert beyond is None or used <= self.total(account, key) + beyond, (
                    f"{account} is over its quota"
                )
                account = parent if used > self.private(account, key) else None

    def check_books(self, core):
        for name, ledger in core._forest.ledgers.items():
            queue = ("queue", name)
            for key in self.definition(queue).quotas() if ledger.terms else ():
                account = queue
                for counted in ledger.terms.account.lineage():
                    booked = ledger.terms.tree.actual.used[counted, key]
                    assert booked == self.used(account, key), "a charge differs from its recount"
                    account = self.parent(account)
                planned = sum(
                    self.charge(job).get(key, 0)
                    * (
                        job["promised"]
                        + job["slots" if job["evicted_to"] is None else "evicted_to"]
                    )
                    for job in self.jobs
                    if job["queue"] == name
                )
                assert ledger.terms.tree.planned.used[ledger.terms.account, key] == planned


def check_pools(stored, core, nodes, exited_well):
    records = {key: json.loads(value) for key, value in stored.items() if key[0] != "~"}
    on_nodes, shares, rounds = Counter(), Counter(), {}
    for key, placement in records.items():
        if key.count("/") != 4 or placement["stray"]:
            continue
        uid, index, number, address = key.split("/", 3)
        work, demand = records[f"{uid}/work"]["work"], records[f"{uid}/demand"]
        node = nodes[address][1]
        assert all(node.labels.get(label) == v for label, v in work["needs"]["node_selector"])
        assert not node.taints or work["needs"]["tolerations"], "a taint was ignored"
        for name, amount in placement["resources_milli"]:
            on_nodes[address, name] += amount
            assert on_nodes[address, name] <= dict(node.resources_milli)[name], "a node is overfull"
            shares[work["pool"], demand["queue"], name] += amount * (not placement["stop_as"])
            for device in placement["gpus"] if name == "gpu" else ():
                on_nodes[address, device] += min(amount, 1000)
                assert on_nodes[address, device] <= 1000, "a GPU is overfull"
        if work["needs"]["gang"] and not placement["stop_as"]:
            rounds.setdefault((uid, int(number)), {})[int(index)] = node

    for (uid, number), members in rounds.items():
        needs = records[f"{uid}/work"]["work"]["needs"]
        missing = (i for i in range(needs["gang"]) if i not in members)
        assert all((uid, i, number) in exited_well for i in missing), "a gang runs in part"
        assert len({node.labels.get(needs["gang_label"]) for node in members.values()}) == 1

    counted = Counter()
    for pool in core._placements.pools.values():
        for tenant in pool.tenants.values():
            counted.update({(pool.name, tenant.name, n): used for n, used in tenant.used.items()})
        for job in pool.promises:
            for name, amount in job.work.needs.resources_milli:
                counted[pool.name, job.demand.queue, name] -= amount * job.promised
    assert counted == shares, "a share differs from its recount"
