"""Starts no attempt of a queue that has spent its budget in this pool alone.

Admission enforces the sum over all pools, and takes the slots back. That takes a round trip, or
longer if it is down, in which a job could start further attempts on the slots that it has.
"""

from klamm.model.budgets import Balance
from klamm.scheduler.state.pool import Pool


def enforce(pool: Pool, now_ms: int) -> None:
    past_uses = pool.past_uses
    names = dict.fromkeys(past_uses.changed)
    while due := past_uses.timers.first_due(now_ms):
        _, name = due
        past_uses.timers.set(name, None)
        names[name] = None
    for name in names:
        past_use, balance = past_uses.by_queue[name], None
        if past_use.budget:
            balance = Balance(past_use.budget, [past_use.spending(root="")], now_ms)
        pool.set_spent(name, balance.spent if balance else ())
        past_uses.timers.set(name, balance.changes_at_ms if balance else None)
