"""All that one admission partition knows: its trees of queues, and the jobs that claim quota."""

from collections.abc import Callable, Iterable, Mapping

from klamm.admission.state.queues import QuotaQueue, QuotaTree
from klamm.admission.state.trees import QuotaTrees
from klamm.model.budgets import Balance
from klamm.model.definitions import Definitions
from klamm.model.numbers import earliest
from klamm.model.timers import Timers
from klamm.runtime.interning import interned
from klamm.runtime.throttle import Throttle
from klamm_schemas.codec import decode
from klamm_schemas.private.messages import Explain, Grant
from klamm_schemas.private.past_use import BUDGET_KEY, BudgetRecord
from klamm_schemas.private.proposals import Proof
from klamm_schemas.private.records import (
    NODE_KINDS_KEY,
    RETIREMENT_KEY,
    NodeKindsRecord,
    QuotaJob,
    Retirement,
)


class State:
    def __init__(self, partition: int, owns: Callable[[str], bool]) -> None:
        self.partition = partition
        self.definitions = Definitions()
        self.trees = QuotaTrees(self.definitions, owns)
        self.are_trees_outdated = True
        self.jobs: dict[str, QuotaJob] = {}
        """By uid."""
        self.changed_trees: dict[str, QuotaTree] = {}
        """Those in which something may be left to decide, by root."""
        self.tree_timers = Timers()
        """When each tree is to be tried again though nothing has changed, by root."""
        self.budgets: dict[str, BudgetRecord] = {}
        self.budget_timers = Timers()
        """When each is to be worked out again. Both go by queue."""
        self.changed_queues: Throttle[str] = Throttle()

        # What a step has left to do.
        self.newcomers: list[str] = []
        """The uids of the jobs whose first request it has brought."""
        self.overtaken_queues: set[str] = set()
        """Those in which a job has taken slots before it heard of their new limits."""
        self.to_answer: dict[str, QuotaJob] = {}
        self.taken: dict[str, Grant] = {}
        """What jobs have granted themselves, and so need not be told. Both go by uid."""
        self.to_explain: list[Explain] = []
        self.proofs: list[Proof] = []
        self.pools_to_ask: list[str] = []
        """After a restore: those that are to say again who waits for their nodes."""

    def restore_definitions(self, records: Mapping[str, bytes]) -> None:
        self.definitions.restore(records)
        if RETIREMENT_KEY in records:
            self.trees.retired = set(decode(Retirement, records[RETIREMENT_KEY]).queues)

    def restore_jobs(self, records: Mapping[str, bytes]) -> None:
        for key, value in records.items():
            if key.startswith(NODE_KINDS_KEY):
                kinds = decode(NodeKindsRecord, value).kinds
                self.trees.node_kinds[kinds.pool] = kinds
                if kinds.answers_proposals:
                    self.pools_to_ask.append(kinds.pool)
            elif key.startswith(BUDGET_KEY):
                budget = decode(BudgetRecord, value)
                self.budgets[budget.queue] = budget
                self.trees.queue(budget.queue).spent = budget.spent
                self.budget_timers.set(budget.queue, 0)
            elif not key.startswith("~"):
                self.add(decode(QuotaJob, value))

    def key_of(self, job: QuotaJob) -> str:
        # A deleted job may still be stopping when its id is used again, and a moved job's
        # tombstone may be written after its record in another partition.
        return f"{job.job_id}/{job.uid}/{self.partition}"

    def add(self, job: QuotaJob) -> None:
        self.jobs[job.uid] = job
        job.queue = interned(job.queue)
        job.user = job.user and interned(job.user)
        job.share_needs(interned(job.needs))
        queue = self.trees.queue(job.queue)
        queue.add(job)
        if queue.config:
            self.changed_trees[queue.config.tree.root] = queue.config.tree

    def remove(self, job: QuotaJob) -> None:
        del self.jobs[job.uid]
        queue = self.trees.queue(job.queue)
        queue.remove(job)
        queue.lacking_room.pop(job.uid, None)
        self.changed_queues.add(job.queue)
        if queue.config:
            # A job that was only waiting may have been in the way too, or the head of its line.
            self.retry(queue.config.tree)

    def retry(self, tree: QuotaTree) -> None:
        """Something has happened that the tree's inadmissible jobs may have been waiting for."""
        tree.should_retry = True
        self.changed_trees[tree.root] = tree

    def balance(self, queue: QuotaQueue, now_ms: int) -> Balance | None:
        """None unless the queue is served here, and has a budget."""
        if queue.config is None or queue.config.definition.budget is None:
            return None
        record = self.budgets.get(queue.name)
        spendings = record.spendings.values() if record else ()
        return Balance(queue.config.definition.budget, spendings, now_ms)

    def answer_later(self, jobs: Iterable[QuotaJob]) -> None:
        """Each is stored and answered once, at the end of the step, however often it changes."""
        for job in jobs:
            self.to_answer[job.uid] = job

    def wake_at_ms(self, now_ms: int, at_the_latest_ms: int | None) -> int | None:
        if self.changed_trees:
            return now_ms
        return earliest(at_the_latest_ms, self.tree_timers.next_ms, self.budget_timers.next_ms)
