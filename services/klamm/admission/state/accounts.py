"""The arithmetic of quota in a tree of cohorts, for each flavor and resource. It is Kueue's.

total     = nominal + what the children do not keep private
private   = total - lending limit, or 0 without a limit
used      = a queue's charges; for a cohort, what its children use beyond their private part
available = the private part that is unused + what the parent has available, up to the
            borrowing limit
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from klamm.model.quota import UNLIMITED, Charge, QuotaKey, slots_within_nominal
from klamm_schemas.quantities import to_milli
from klamm_schemas.queue import Quota


class Account:
    """The quota of a queue or of a cohort."""

    __slots__ = ("borrowing_limit", "children", "height", "parent", "private", "quotas", "total")

    def __init__(self, quotas: Mapping[QuotaKey, Quota], parent: "Account | None") -> None:
        self.quotas = quotas
        self.parent = parent
        self.children: list[Account] = []
        self.height = 0
        """0 for a queue, and for a cohort one more than that of its highest child."""
        self.total: Counter[QuotaKey] = Counter()
        self.private: Counter[QuotaKey] = Counter()
        self.borrowing_limit: dict[QuotaKey, int] = {}
        if parent:
            parent.children.append(self)

    @property
    def root(self) -> "Account":
        return self.parent.root if self.parent else self

    def sum_up(self, not_lending: "Container[Account]") -> None:
        """Call this on the root, once the tree is whole."""
        for key, quota in self.quotas.items():
            self.total[key] = to_milli(quota.nominal)
        for child in self.children:
            child.sum_up(not_lending)
            self.total.update(child.total - child.private)
            self.height = max(self.height, child.height + 1)
        for key, quota in self.quotas.items():
            if self in not_lending:
                self.private[key] = self.total[key]
            elif quota.lending_limit is not None:
                self.private[key] = max(0, self.total[key] - to_milli(quota.lending_limit))
            if quota.borrowing_limit is not None:
                self.borrowing_limit[key] = to_milli(quota.borrowing_limit)

    def most_slots(self, charge: Charge) -> int:
        """What a queue could have if nothing else ran in its tree."""
        return QuotaUsage().room(self, charge)

    def lineage(self) -> Iterator["Account"]:
        """Itself, then the cohorts above it."""
        account: Account | None = self
        while account:
            yield account
            account = account.parent


class QuotaUsage:
    """What every account of a tree uses. A new one stands for a tree in which nothing runs."""

    def __init__(self) -> None:
        self.used: dict[Account, dict[QuotaKey, int]] = defaultdict(lambda: defaultdict(int))

    def copy(self) -> "QuotaUsage":
        usage = QuotaUsage()
        for account, used in self.used.items():
            usage.used[account].update(used)
        return usage

    def add(self, queue: Account, charge: Charge, slots: int) -> None:
        for key, amount in charge:
            account: Account | None = queue
            change = amount * slots
            while account and change:
                used = self.used[account]
                beyond_private = used[key] - account.private[key]
                used[key] += change
                change = max(0, beyond_private + change) - max(0, beyond_private)
                account = account.parent

    def available(self, account: Account, key: QuotaKey) -> int:
        """It is negative after a cut in quota."""
        used, total = self.used[account][key], account.total[key]
        if account.parent is None:
            return total - used
        private = account.private[key]
        shared = self.available(account.parent, key)
        if key in account.borrowing_limit:
            shared = min(shared, total + account.borrowing_limit[key] - max(used, private))
        return max(0, private - used) + shared

    def room(self, queue: Account, charge: Charge) -> int:
        """The slots that it could add now, with borrowing."""
        rooms = (self.available(queue, key) // amount for key, amount in charge)
        return min(rooms, default=UNLIMITED)

    def nominal_room(self, queue: Account, charge: Charge) -> int:
        return slots_within_nominal(charge, queue.total, self.used[queue])

    def borrows(self, account: Account, charge: Charge) -> bool:
        """Whether it borrows any of the resources in the charge."""
        return self.nominal_room(account, charge) < 0

    def has_unused_private_quota(self, account: Account, keys: Iterable[QuotaKey]) -> bool:
        return any(account.private[key] > self.used[account][key] for key in keys)

    def covering(self, queue: Account, charge: Charge, slots: int) -> Account | None:
        """The lowest account from the queue up whose own total has room for the slots."""
        wanted = {key: amount * slots for key, amount in charge}
        for account in queue.lineage():
            used = self.used[account]
            if all(used[key] + more <= account.total[key] for key, more in wanted.items()):
                return account
            for key in wanted:
                unused = max(0, account.private[key] - used[key])
                wanted[key] = max(0, wanted[key] - unused)
        return None

    def borrowing_height(self, queue: Account, charge: Charge, slots: int) -> int:
        """How far up the tree the slots borrow from: 0 within the nominal quota."""
        if queue.parent is None:
            return 0
        height = 0
        for part in charge:
            lender = self.covering(queue, (part,), slots) or queue.root
            height = max(height, lender.height)
        return height
