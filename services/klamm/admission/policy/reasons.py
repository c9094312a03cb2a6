"""Why a job has no slots, in the words of its status."""

from klamm.admission.state.accounts import QuotaUsage
from klamm.admission.state.flavors import FlavorChoice, Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue
from klamm_schemas.private.messages import BUDGET_SPENT, Wait
from klamm_schemas.private.spec import Amounts
from klamm_schemas.quantities import format_milli

_MOST_NAMED = 3


def why_waiting(shape: Shape, queue: QuotaQueue) -> Wait:
    """It leaves out the current use, so that it stays true until a definition changes, or a
    budget is spent or renews."""
    name, config = queue.name, queue.config
    if config is None:
        return Wait("QueueNotFound", f"waits for queue {name}, which does not exist")
    if config.definition.stop_policy != "none":
        return Wait("QueueHeld", f"waits for queue {name}, which is on hold")
    if missing := config.flavors.missing:
        message = f"waits for flavor {missing[0]} of queue {name}, which does not exist"
        return Wait("FlavorNotFound", message)
    if wait := why_out_of_budget(shape.needs.resources_milli, queue):
        return wait
    usable = config.flavors.usable(shape)
    if not usable:
        choices = config.flavors.choices(shape)[:_MOST_NAMED]
        faults = "; ".join(f"{'+'.join(choice.flavors)}: {choice.fault}" for choice in choices)
        return Wait("NoFlavorFits", f"fits no flavor of queue {name} ({faults})")

    idle = QuotaUsage()
    possible = [each for each in usable if idle.room(config.account, each.charge) >= shape.slots]
    if not possible:
        excess = _alternatives(usable, shape.slots, config, only_excess=True)
        return Wait("ExceedsQuota", f"does not fit queue {name}: it needs {excess}")

    needs = []
    if figures := _alternatives(possible, shape.slots, config, only_excess=False):
        needs.append(figures)
    if (limit := config.definition.max_running_jobs) is not None:
        needs.append(f"a place among its {limit} running jobs")
    if (limit := config.definition.max_running_jobs_per_user) is not None:
        needs.append(f"a place among the {limit} running jobs that a user may have")
    if config.is_strict:
        needs.append("the jobs ahead of it to start first")
    message = f"waits for quota in queue {name}"
    if needs:
        message += ": it needs " + ", and ".join(needs)
    return Wait("WaitingForQuota", message)


def why_out_of_budget(resources_milli: Amounts, queue: QuotaQueue) -> Wait | None:
    budget = queue.config.definition.budget if queue.config else None
    if not (budget and (spent := queue.spent_of(resources_milli))):
        return None
    what = f"its {spent[0]}-hours for this {budget.per} are spent"
    return Wait(BUDGET_SPENT, f"waits for the budget of queue {queue.name} to renew: {what}")


def _alternatives(
    choices: list[FlavorChoice], slots: int, config: QueueConfig, *, only_excess: bool
) -> str:
    named = choices[:_MOST_NAMED]
    return ", or ".join(_figures(each, slots, config, only_excess=only_excess) for each in named)


def _figures(choice: FlavorChoice, slots: int, config: QueueConfig, *, only_excess: bool) -> str:
    parts = []
    for key, amount in choice.charge:
        flavor, resource = key
        needed, nominal = amount * slots, config.account.total[key]
        most = QuotaUsage().available(config.account, key)
        if only_excess and needed <= most:
            continue
        part = f"{resource} {format_milli(needed)} of a quota of {format_milli(nominal)}"
        if most > nominal:
            part += f" ({format_milli(most)} with borrowing)"
        if flavor:
            part += f" on {flavor}"
        parts.append(part)
    return ", ".join(parts)
