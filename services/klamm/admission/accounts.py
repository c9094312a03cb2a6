"""The arithmetic of quota in a tree of cohorts, for each flavor and resource. It is Kueue's.

total     = nominal + what the children do not keep private
private   = total - lending limit, or 0 without a limit
used      = a queue's charges; for a cohort, what its children use beyond their private part
available = the private part that is unused + what the parent has available, up to the
            borrowing limit
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from klamm_schemas.quantities import to_milli
from klamm_schemas.queue import Quota

Key = tuple[str, str]
"""A flavor and a resource."""
Charge = tuple[tuple[Key, int], ...]
"""What one slot costs, in thousandths. Resources without a quota are left out."""

UNLIMITED = sys.maxsize


class Account:
    """A queue or a cohort."""

    __slots__ = ("borrowing_limit", "children", "height", "parent", "private", "quotas", "total")

    def __init__(self, quotas: Mapping[Key, Quota], parent: "Account | None") -> None:
        self.quotas = quotas
        self.parent = parent
        self.children: list[Account] = []
        self.height = 0
        self.total: Counter[Key] = Counter()
        self.private: Counter[Key] = Counter()
        self.borrowing_limit: dict[Key, int] = {}
        if parent:
            parent.children.append(self)

    def sum_up(self, keeping: "set[Account]") -> None:
        """Call on the root, once the tree is whole. Those in `keeping` lend nothing."""
        for key, quota in self.quotas.items():
            self.total[key] = to_milli(quota.nominal)
        for child in self.children:
            child.sum_up(keeping)
            self.total.update(child.total - child.private)
            self.height = max(self.height, child.height + 1)
        for key, quota in self.quotas.items():
            if self in keeping:
                self.private[key] = self.total[key]
            elif quota.lending_limit is not None:
                self.private[key] = max(0, self.total[key] - to_milli(quota.lending_limit))
            if quota.borrowing_limit is not None:
                self.borrowing_limit[key] = to_milli(quota.borrowing_limit)

    def lineage(self) -> Iterator["Account"]:
        """Itself, then the cohorts above it."""
        account: Account | None = self
        while account:
            yield account
            account = account.parent


class Book:
    """One reckoning of what every account of a tree uses."""

    def __init__(self) -> None:
        self.used: dict[tuple[Account, Key], int] = defaultdict(int)

    def add(self, queue: Account, charge: Charge, slots: int) -> None:
        for key, amount in charge:
            account: Account | None = queue
            change = amount * slots
            while account and change:
                beyond = self.used[account, key] - account.private[key]
                self.used[account, key] += change
                change = max(0, beyond + change) - max(0, beyond)
                account = account.parent

    def available(self, account: Account, key: Key) -> int:
        """Negative after a cut in quota."""
        used, total, private = self.used[account, key], account.total[key], account.private[key]
        if account.parent is None:
            return total - used
        shared = self.available(account.parent, key)
        if key in account.borrowing_limit:
            shared = min(shared, total + account.borrowing_limit[key] - max(used, private))
        return max(0, private - used) + shared

    def room(self, queue: Account, charge: Charge) -> int:
        """In slots."""
        rooms = (self.available(queue, key) // amount for key, amount in charge)
        return min(rooms, default=UNLIMITED)

    def own_room(self, queue: Account, charge: Charge) -> int:
        """The slots that it could add and not be borrowing, whether or not they are free."""
        rooms = ((queue.total[key] - self.used[queue, key]) // amount for key, amount in charge)
        return min(rooms, default=UNLIMITED)

    def borrows(self, account: Account, keys: Iterable[Key]) -> bool:
        return any(self.used[account, key] > account.total[key] for key in keys)

    def covering(self, queue: Account, charge: Charge, slots: int) -> Account | None:
        """The lowest account from the queue up whose own total has room for the slots."""
        wanted = {key: amount * slots for key, amount in charge}
        for account in queue.lineage():
            if all(self.used[account, k] + more <= account.total[k] for k, more in wanted.items()):
                return account
            for key in wanted:
                unused = max(0, account.private[key] - self.used[account, key])
                wanted[key] = max(0, wanted[key] - unused)
        return None

    def height(self, queue: Account, charge: Charge, slots: int) -> int:
        """How far up the tree the slots borrow from: 0 within the nominal quota."""
        if queue.parent is None:
            return 0
        *_, root = queue.lineage()
        heights = ((self.covering(queue, (part,), slots) or root).height for part in charge)
        return max(heights, default=0)
