"""Quota and room, counted from scratch from the stored records, to hold the cores against."""

import json
from collections import Counter, defaultdict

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
        amounts = {"pods": 1000} | dict(job["resources_milli"])
        keys = {(f, name): n for f in ("", *job["flavors"]) for name, n in amounts.items()}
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

    def check_user(self, job):
        """Of a job that had no slots and no promise. A lower limit takes nothing from others."""
        limit = self.known.queues[job["queue"]].max_running_jobs_per_user
        if limit is not None:
            own = [j for j in self.jobs if (j["queue"], j["user"]) == (job["queue"], job["user"])]
            assert sum(j["slots"] > 0 for j in own) <= limit, "a user is over the limit"

    def check_usage(self, state):
        for name, queue in state.trees.queues.items():
            if queue.config:
                for key in self.definition(("queue", name)).quotas():
                    self._check_usage_of(name, queue.config, key)

    def _check_usage_of(self, name, config, key):
        account = ("queue", name)
        for counted in config.account.lineage():
            used = config.tree.actual.used[counted][key]
            assert used == self.used(account, key), "a charge differs from its recount"
            account = self.parent(account)
        planned = 0
        for job in self.jobs:
            if job["queue"] == name:
                staying = job["slots"] if job["evicted_to"] is None else job["evicted_to"]
                planned += self.charge(job).get(key, 0) * (staying + job["promised"])
        # An open proposal has its earmarks in the planned usage, and is not stored.
        if not config.tree.proposals.open:
            assert config.tree.planned.used[config.account][key] == planned


class PoolRecount:
    def __init__(self, stored):
        self.nodes, self.jobs, self.placements = {}, {}, []
        for key, value in stored.items():
            record = json.loads(value)
            if key.startswith("~executor/"):
                address = key.removeprefix("~executor/")
                self.nodes |= {(address, node["name"]): node for node in record["nodes"]}
            elif key.startswith("~"):
                continue
            elif key.endswith("/work"):
                uid = key.removesuffix("/work")
                self.jobs[uid] = record["work"] | json.loads(stored[f"{uid}/demand"])
            elif key.count("/") == 4 and not (record["stray"] or record["is_standby"]):
                uid, index, number, address = key.split("/", 3)
                where = {"uid": uid, "index": int(index), "number": int(number), "address": address}
                self.placements.append(record | where)

    def node_of(self, placement):
        return self.nodes[placement["address"], placement["node"]]

    def check_nodes(self, exited_from_shared_room):
        """After an executor's restart, the standbys that it has started get room just before the
        ends are reported: their own, and those of the attempts whose room they took."""
        used = Counter()
        for placement in self.placements:
            if (
                placement["uid"],
                placement["index"],
                placement["number"],
            ) in exited_from_shared_room:
                continue
            node, needs = self.node_of(placement), self.jobs[placement["uid"]]["needs"]
            for label, value in needs.get("node_selector", ()):
                assert node["labels"].get(label) == value, "a node selector was ignored"
            is_barred = any(effect != "PreferNoSchedule" for *_, effect in node["taints"])
            assert needs.get("tolerations") or not is_barred, "a taint was ignored"
            where, capacity = (placement["address"], node["name"]), dict(node["resources_milli"])
            for name, amount in placement["resources_milli"]:
                used[where, name] += amount
                assert used[where, name] <= capacity[name], "a node is overfull"
            for device in placement["gpus"]:
                used[where, device] += min(dict(placement["resources_milli"])["gpu"], 1000)
                assert used[where, device] <= 1000, "a GPU is overfull"

    def check_gangs(self, exited_well):
        runs = defaultdict(dict)
        for placement in self.placements:
            if self.jobs[placement["uid"]]["needs"].get("gang") and not placement["stop_as"]:
                run = runs[placement["uid"], placement["number"]]
                run[placement["index"]] = self.node_of(placement)
        for (uid, number), members in runs.items():
            needs = self.jobs[uid]["needs"]
            for index in range(needs["gang"]):
                assert index in members or (uid, index, number) in exited_well, (
                    "a gang runs in part"
                )
            levels = needs.get("levels", [needs.get("gang_label")])
            paths = [[members[rank]["labels"].get(n) for n in levels] for rank in sorted(members)]
            shared = needs.get("required_levels", 0) if "levels" in needs else 1
            assert len({tuple(path[:shared]) for path in paths}) == 1, "a gang left its domain"
            assert "levels" not in needs or paths == sorted(paths), "ranks jump between domains"

    def check_shares(self, state):
        recounted = Counter()
        for placement in self.placements:
            if not placement["stop_as"]:
                job = self.jobs[placement["uid"]]
                for name, amount in placement["resources_milli"]:
                    recounted[job["pool"], job["queue"], name] += amount
        counted = Counter()
        for pool in state.pools.values():
            for queue in pool.queues.values():
                for name, amount in queue.used.items():
                    counted[pool.name, queue.name, name] += amount
            for job in (promises[0].job for promises in pool.holds.promises.values()):
                for name, amount in job.needs.resources_milli:
                    counted[pool.name, job.demand.queue, name] -= amount * pool.holds.promised(job)
        assert counted == recounted, "a share differs from its recount"
        for pool in state.pools.values():
            if pool.name not in state.changed_pools:
                _check_share_tree(pool, state.definitions)


def _check_share_tree(pool, known):
    """Each cohort of a tree with weights counts its queues, and siblings divide by weight."""
    weighted = {known.root_of_cohort(n) for n, c in known.cohorts.items() if c.weight is not None}
    paths, weights, counted = {}, {}, defaultdict(Counter)
    for name in pool.queues.keys() | pool.shares.pasts.keys():
        queue = known.queue_or_default(name)
        above = [*known.ancestors(queue.cohort)] if known.root_of(queue) in weighted else []
        path = (*reversed(above), f"queue {name}")
        use = pool.queues[name].counted if name in pool.queues else pool.shares.pasts[name].milli
        for cohort in above:
            counted[cohort].update(use)
        if name in pool.queues:
            paths[name], weights[path] = path, queue.weight
            for depth, cohort in enumerate(path[:-1], 1):
                weight = known.cohorts[cohort].weight if cohort in known.cohorts else None
                weights[path[:depth]] = 1 if weight is None else weight
    for name, path in paths.items():
        queue, fair_share = pool.queues[name], 1
        for own in (path[:depth] for depth in range(1, len(path) + 1)):
            siblings = sum(weight for other, weight in weights.items() if other[:-1] == own[:-1])
            fair_share *= weights[own] / (siblings or 1)
        assert abs(queue.fair_share - fair_share) < 1e-9, "a fair share differs from its recount"
        assert [cohort.name for cohort in reversed(queue.cohorts)] == list(path[:-1])
        for cohort in queue.cohorts:
            assert cohort.counted == counted[cohort.name], "a cohort differs from its queues"
