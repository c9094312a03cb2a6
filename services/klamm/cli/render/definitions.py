"""The tables of `klamm queue list`, `klamm cohort list` and their like."""

from collections.abc import Callable
from typing import Any

from msgspec import convert

from klamm.cli.render.text import pairs, table
from klamm.wording.budgets import budget_left
from klamm_schemas.status import BudgetUse

Definition = dict[str, Any]
Row = tuple[object, ...]

_QUEUE_HEADER = "NAME COHORT RUNNING WAITING ADMITTED RESOURCE QUOTA USED BORROWED WEIGHT SHARE"
_USED_NOTE = "USED is the quota that ADMITTED jobs hold, whether they run or wait for nodes."


def _queues_table(queues: list[Definition]) -> str:
    rows = [row for queue in queues for row in _queue_rows(queue)]
    budgets = [
        f"The budget of {queue['name']} has {budget_left(convert(use, BudgetUse))}."
        for queue in queues
        for use in queue["status"].get("budget", ())
    ]
    return "\n".join([table(_QUEUE_HEADER.split(), rows), *([""] if budgets else []), *budgets])


def queues_note(queues: list[Definition]) -> str | None:
    """Only if the table could be misread: some job holds quota, and is not known to run."""
    for queue in queues:
        if queue["status"]["admitted_jobs"] > (queue["status"].get("running_jobs") or 0):
            return _USED_NOTE
    return None


def _queue_rows(queue: Definition) -> list[Row]:
    """A queue takes one row for each resource. Only the first row names the queue."""
    status, name = queue["status"], queue["name"]
    if queue["stop_policy"] != "none":
        name += " (held)"
    if queue.get("private"):
        name += " (private)"
    shares = [_share(share) for share in status["shares"]]
    uses: list[Row] = [
        (_resource_label(r["resource"], r["flavor"]), r["nominal"], r["used"], r["borrowed"])
        for r in status["resources"]
    ]
    first_use, *other_uses = uses or [(None, None, None, None)]
    # An earlier release does not count them.
    running, waiting = status.get("running_jobs"), status.get("pending_jobs")
    before = name, queue["cohort"], running, waiting, status["admitted_jobs"]
    after = f"{queue['weight']:g}", ", ".join(shares) or None
    rows: list[Row] = [(*before, *first_use, *after)]
    rows += [("", "", "", "", "", *use, "", "") for use in other_uses]
    return rows


def _share(share: dict[str, Any]) -> str:
    counted = share.get("share_with_past_use")
    past = "" if counted is None else f"{counted:.0%} with past use, "
    return f"{share['share']:.0%} of {share['pool']} ({past}fair {share['fair_share']:.0%})"


def _cohorts_table(cohorts: list[Definition]) -> str:
    rows = [(c["name"], c["parent"], _nominal_quota(c), _weight(c)) for c in cohorts]
    return table(("NAME", "PARENT", "QUOTA", "WEIGHT"), rows)


def _weight(cohort: Definition) -> str | None:
    return None if cohort.get("weight") is None else f"{cohort['weight']:g}"


def _nominal_quota(cohort: Definition) -> str | None:
    nominal = {resource: quota["nominal"] for resource, quota in cohort["quota"].items()}
    for flavor in cohort["flavors"]:
        for resource, quota in flavor["quota"].items():
            nominal[_resource_label(resource, flavor["name"])] = quota["nominal"]
    return pairs(nominal)


def _flavors_table(flavors: list[Definition]) -> str:
    rows = [(flavor["name"], flavor["pool"], pairs(flavor["node_labels"])) for flavor in flavors]
    return table(("NAME", "POOL", "LABELS"), rows)


def _aliases_table(aliases: list[Definition]) -> str:
    return table(("NAME", "QUEUE"), [(alias["name"], alias["queue"]) for alias in aliases])


def _priority_classes_table(classes: list[Definition]) -> str:
    return table(("NAME", "VALUE"), [(each["name"], each["value"]) for each in classes])


def _topologies_table(topologies: list[Definition]) -> str:
    return table(("NAME", "LEVELS"), [(t["name"], ",".join(t["levels"])) for t in topologies])


def _resource_label(resource: str, flavor: str | None) -> str:
    return f"{resource} on {flavor}" if flavor else resource


TABLES: dict[str, Callable[[list[Definition]], str]] = {
    "queue": _queues_table,
    "cohort": _cohorts_table,
    "flavor": _flavors_table,
    "alias": _aliases_table,
    "priority_class": _priority_classes_table,
    "topology": _topologies_table,
}
