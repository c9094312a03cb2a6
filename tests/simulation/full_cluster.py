"""What must hold when the cluster is full.

Each function builds a random cluster in which one rule is needed, plays it under faults, and judges
from the jobs' events. It also fails if the need did not arise.
"""

import re
from itertools import pairwise

from klamm.runtime.core import SCHEDULER
from tests.simulation.cluster import SLACK_S, Cluster
from tests.support.stories import cpus, seconds

DAY_S = 86_400
SMALL_S = 400
"""The longest that a job of a stream runs."""
LONGEST_WAIT_S = 10 * SMALL_S


def evictions_lead_to_starts(seed, preemptors):
    cluster = Cluster(seed)
    random = cluster.random
    count, cpu = random.randint(3, 4), random.choice([2, 4])
    blocked, *others = cluster.add_nodes(count, cpu)
    preemption = {"within_queue": "lower_priority"}
    cluster.define("queue", "q", quota=cpus(count * cpu), preemption=preemption)
    low = [cluster.submit("fixed", DAY_S, queue="q", preemptible=False, node_selector=blocked)]
    low += _fill(cluster, "low", cpu - 1, queue="q", node_selector=blocked)
    for node in others:
        low += _fill(cluster, "low", cpu, queue="q", node_selector=node)
    cluster.start(low)

    # Quota could be freed for it, and its node could not.
    hopeless = cluster.submit("hopeless", 100, cpu, queue="q", priority=1, node_selector=blocked)
    cluster.run(random.choice([0, 1, 100]))
    shapes = [{}, {"node_selector": random.choice(others)}, {"completions": 2, "gang": True}]
    urgent = []
    for _ in range(preemptors):
        size, fields = random.randint(1, cpu), random.choice(shapes)
        urgent.append(cluster.submit("urgent", 200, size, queue="q", priority=2, **fields))
        cluster.run(random.choice([0, 1, 100, 300]))
    cluster.run(1000)

    assert cluster.evictions, "nobody had to go"
    for eviction in cluster.evictions:
        preemptor = cluster.jobs[re.search(r"job ([\w-]+)", eviction["message"])[1]]
        assert preemptor is not hopeless, "an eviction for a job that cannot be placed"
        delay_s = preemptor.start_s - seconds(eviction["time"])
        assert abs(delay_s) <= SLACK_S, f"an eviction without a start of {preemptor.id}"
    assert all(job.attempts for job in urgent), "an urgent job never started"
    assert not hopeless.attempts


def room_decides_among_flavors(seed, room):
    """The last flavor has room "at once", or "later"."""
    cluster = Cluster(seed)
    random = cluster.random
    *full, roomy = names = "xyz"[: random.randint(2, 3)]
    count, cpu = random.randint(2, 3), random.choice([2, 4])
    has_pools = random.random() < 0.5
    for name in names:
        cluster.add_nodes(count, cpu, name, name if has_pools else "default")
        where = {"pool": name} if has_pools else {"node_labels": {"kind": name}}
        cluster.define("flavor", name, **where)
    flavors = [{"name": name, "quota": cpus(count * cpu)} for name in names]
    cluster.define("queue", "q", flavors=flavors)

    def occupy(name, duration_s):
        cluster.define("queue", f"on-{name}", flavors=[flavors[names.index(name)]])
        return cluster.submit("stranger", duration_s, cpu, queue=f"on-{name}", completions=count)

    strangers = [occupy(name, DAY_S) for name in full]
    last = [occupy(roomy, random.randint(300, 900))] if room == "later" else []
    cluster.start(strangers + last)
    cluster.run(SLACK_S)

    jobs = []
    if random.random() < 0.3:
        jobs.append(cluster.submit("gang", DAY_S, cpu, queue="q", completions=2, gang=True))
    for _ in range(count - 2 * len(jobs)):
        jobs.append(cluster.submit("job", DAY_S, random.randint(1, cpu), queue="q"))
        cluster.run(random.choice([0, 1, 50]))
    cluster.run(1000)

    room_s = max((job.end_s for job in last), default=0)
    assert room_s < cluster.now_s - SLACK_S, "no flavor had room"
    for job in jobs:
        waited_s = job.start_s - max(job.submitted_s, room_s)
        assert waited_s <= SLACK_S, f"{job.id} waited on a flavor without room"


def waiting_jobs_lend_their_quota(seed, takers):
    """The takers are "short" jobs, which would not delay the lender, a "long" one, or "both"."""
    cluster = Cluster(seed)
    random = cluster.random
    count, cpu = random.randint(1, 2), random.choice([2, 4])
    cluster.add_nodes(count, cpu, "scarce")
    cluster.add_nodes(random.randint(1, 2), count * cpu, "ample")
    scarce, ample = ({"node_selector": {"kind": kind}} for kind in ("scarce", "ample"))
    cluster.define("queue", "q", quota=cpus(count * cpu))
    busy_s = random.randint(2000, 4000)
    stranger = cluster.submit(
        "stranger", busy_s, cpu, completions=count, timeout=busy_s + 1, **scarce
    )
    cluster.start([stranger])
    cluster.run(SLACK_S)
    lender = cluster.submit("lender", 100, cpu, queue="q", completions=count, gang=True, **scarce)
    cluster.run(SLACK_S)
    assert lender.admitted_s < lender.start_s, "the lender does not hold the quota"

    if takers != "short":
        cluster.submit("long", DAY_S, random.randint(1, cpu), queue="q", timeout=DAY_S, **ample)
    cluster.run(random.choice([0, 100]))
    short = []
    for _ in range(0 if takers == "long" else random.randint(2, 4)):
        duration_s, size = random.randint(50, 200), random.randint(1, cpu)
        fields = {"queue": "q", "timeout": duration_s + 10, **ample}
        short.append(cluster.submit("short", duration_s, size, **fields))
        cluster.run(duration_s + random.randint(SLACK_S, 100))
    cluster.run(busy_s, until=lambda: lender.attempts)

    assert lender.start_s - stranger.end_s <= SLACK_S, "a loan delayed its lender"
    for job in short:
        assert job.start_s - job.submitted_s <= SLACK_S, f"no quota was lent to {job.id}"


def large_jobs_start_under_a_stream(seed, limit):
    """And meanwhile no more is kept idle than the large job needs."""
    cluster = Cluster(seed)
    random = cluster.random
    count, cpu = random.randint(2, 3), random.choice([3, 4])
    _limit(cluster, limit, count, cpu)
    stream = _Stream(cluster, count * cpu, has_timeouts=random.random() < 0.5)
    cluster.run(random.randint(100, SMALL_S), each_moment=stream.top_up)
    shape = random.choice([{"cpu": cpu}, {"completions": cpu + 1, "gang": True}])
    large = cluster.submit("large", 100, queue="q", priority=random.choice([0, 0, 1]), **shape)
    cluster.after_step = _check_reservations
    cluster.run(LONGEST_WAIT_S, until=lambda: large.attempts, each_moment=stream.top_up)

    assert large.attempts, "the large job starved"
    assert large.start_s - large.submitted_s > SLACK_S, "the large job did not have to wait"
    assert stream.waiting_at(large.start_s), "the stream ran dry"
    # Quota is all of one piece, so the job starts before more than its size can be idle.
    if limit == "nodes":
        size = large.cpu * shape.get("completions", 1)
        idle_s = stream.longest_idle_s(size, large.submitted_s, large.start_s)
        assert idle_s <= SLACK_S, "more is kept idle than the job needs"


def room_is_used_while_a_job_cannot_start(seed, limit):
    cluster = Cluster(seed)
    random = cluster.random
    count, cpu = random.randint(1, 2), random.choice([3, 4])
    nodes = _limit(cluster, limit, count, cpu)
    timeout = random.choice([None, DAY_S])
    cluster.start(
        [cluster.submit("day", DAY_S, queue="q", timeout=timeout, node_selector=n) for n in nodes]
    )
    # Without a timeout, only their age says that they will not end soon.
    cluster.run(0 if timeout else DAY_S // 4)
    large = cluster.submit("large", 100, cpu, queue="q", completions=count, gang=True)
    cluster.run(SLACK_S)
    stream = _Stream(cluster, count * cpu, has_timeouts=False)
    cluster.run(3 * SMALL_S, each_moment=stream.top_up)

    assert not large.attempts, "the large job could start"
    idle_s = stream.longest_idle_s(0, large.submitted_s, cluster.now_s - SLACK_S)
    assert idle_s <= SLACK_S, "room is kept for a job that cannot start soon"


def owners_get_back_all_they_are_owed(seed):
    cluster = Cluster(seed)
    random = cluster.random
    count, cpu = random.randint(3, 5), random.choice([2, 4])
    nodes = cluster.add_nodes(count, cpu)
    owed = cpu * random.randint(2, count - 1)
    reclaim = {"reclaim_within_cohort": "any"}
    cluster.define("queue", "owner", quota=cpus(owed), cohort="lab", preemption=reclaim)
    cluster.define("queue", "guest", quota=cpus(count * cpu - owed), cohort="lab")
    cluster.define("queue", "visitor", quota=cpus(0), cohort="lab")
    guests = []
    for node in nodes:
        queue = random.choice(["guest", "guest", "visitor"])
        guests += _fill(cluster, "guest", cpu, queue=queue, node_selector=node)
    cluster.start(guests)
    cluster.run(random.choice([SLACK_S, 500]))
    assert cluster.cpu_at(cluster.now_s) == count * cpu, "the cluster did not fill"

    completions, is_gang = random.choice([(owed, True), (owed, False), (3 * owed, False)])
    wide = cluster.submit("wide", DAY_S, queue="owner", completions=completions, gang=is_gang)
    cluster.run(3 * SLACK_S)
    assert wide.cpu_at(wide.submitted_s + 2 * SLACK_S) >= owed, "the owner is still owed quota"


def _fill(cluster, kind, cpu, **fields):
    """With lasting jobs, sweeps and gangs of random sizes."""
    random, jobs = cluster.random, []
    while cpu:
        size = random.randint(1, min(2, cpu))
        width = random.randint(1, cpu // size)
        shape = {"completions": width, "gang": width > 1 and random.random() < 0.3}
        jobs.append(cluster.submit(kind, DAY_S, size, **shape, **fields))
        cpu -= size * width
    return jobs


def _limit(cluster, limit, count, cpu):
    """Queue `q` can have `count * cpu` CPUs, be it by quota or by nodes."""
    is_quota = limit == "quota"
    cluster.define("queue", "q", quota=cpus(count * cpu) if is_quota else {})
    return cluster.add_nodes(count, 64 if is_quota else cpu)


def _check_reservations(partition):
    if partition.service is SCHEDULER:
        for pool in partition.core.state.pools.values():
            for hold in pool.holds.reservations.values():
                attempts = hold.job.needs.gang or 1
                assert hold.members.total() <= attempts, "a reservation is larger than its job"


class _Stream:
    """Jobs of one CPU without end: a few of them always wait."""

    def __init__(self, cluster, capacity, *, has_timeouts):
        self.cluster = cluster
        self.capacity = capacity
        self.has_timeouts = has_timeouts
        self.jobs = []

    def top_up(self):
        live = sum(job.end_s > self.cluster.now_s for job in self.jobs)
        for _ in range(live, self.capacity + 3):
            duration_s = self.cluster.random.randint(SMALL_S // 4, SMALL_S)
            timeout = SMALL_S if self.has_timeouts else None
            self.jobs.append(self.cluster.submit("small", duration_s, queue="q", timeout=timeout))

    def waiting_at(self, at_s):
        return any(job.submitted_s <= at_s < job.start_s for job in self.jobs)

    def longest_idle_s(self, cpu, from_s, to_s):
        """For how long on end more than so many CPUs were idle, while one of its jobs waited."""
        changes = {s for job in self.jobs for s in (job.submitted_s, job.start_s, job.end_s)}
        moments = sorted({from_s, to_s} | {s for s in changes if from_s < s < to_s})
        longest_s = stretch_s = 0
        for at_s, next_s in pairwise(moments):
            is_idle = self.capacity - self.cluster.cpu_at(at_s) > cpu and self.waiting_at(at_s)
            stretch_s = stretch_s + next_s - at_s if is_idle else 0
            longest_s = max(longest_s, stretch_s)
        return longest_s
