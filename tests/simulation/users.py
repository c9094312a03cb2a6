"""What users might send, chosen by a seed."""

IDS = [f"job-{number}" for number in range(10)]
LIMITED = {"red": 4, "green": 5, "blue": 6}
QUEUES = ["default", *LIMITED]
COHORTS = ["north", "south", "top"]
FLAVORS = ["near", "far"]
NODES = [
    ("default", "a", {"cpu": 4, "gpu": 2}, {"zone": "x"}, ()),
    ("default", "b", {"cpu": 3}, {"zone": "y"}, ()),
    ("default", "t", {"cpu": 2}, {"zone": "y"}, (("slow", "", "NoSchedule"),)),
    ("spare", "c", {"cpu": 4}, {"zone": "x"}, ()),
]


def sometimes(random, chance, **fields):
    return {name: value for name, value in fields.items() if random.random() < chance}


def endless_job(random, job_id):
    job = {
        "id": job_id,
        "queue": random.choice([*QUEUES, "also"]),
        "command": "x",
        "resources": {"cpu": random.choice([1, 1, 2])}
        | sometimes(random, 0.15, gpu=random.choice([0.4, 1])),
        "priority": random.randrange(3),
        "completions": random.choice([0, 1, 1, 3, 12]),
        "parallelism": random.choice([1, 2, 8]),
    }
    if random.random() < 0.25:
        job |= {"gang": True, "completions": 2, "parallelism": None}
        job |= sometimes(random, 0.5, gang_label="zone")
        if random.random() < 0.5:
            job |= {"completions": 3, "resources": {"cpu": 1}}
    return job | sometimes(random, 0.15, preemptible=False, tolerations=["slow"])


def some_job(random, job_id):
    job = endless_job(random, job_id) | {
        random.choice(["backoff_limit", "backoff_limit_per_index"]): random.randrange(4),
        "reschedule": {"delay": random.choice([0, "10ms", "3s"])},
        "ttl_after_finished": random.choice([0, "5s", "never"]),
    }
    if random.random() < 0.5:
        job |= {"stop_after_disconnect": random.choice(["3s", "15s"]), "stop_grace": "1s"}
    if random.random() < 0.25:
        parents = [other for other in random.sample(IDS, 2) if other != job_id]
        job |= {
            "depends_on": parents,
            "labels": {"after": " ".join(parents)},
        }
    if job["completions"] == 12 and random.random() < 0.3:
        job["indexes"] = "1,4-6,11"
    if not job.get("gang"):
        job |= sometimes(random, 0.2, completion_mode="work_queue", max_failed_indexes=1)
    rule = {"action": random.choice(["fail_job", "fail_index", "ignore"]), "exit_codes": [42]}
    return job | sometimes(
        random, 0.2, suspend=True, timeout="5s", active_deadline="20s", failure_policy=[rule]
    )


def some_quota(random, most, *, has_parent):
    nominal = random.randint(0, most)
    limits = {"borrowing_limit": random.randrange(4), "lending_limit": random.randint(0, nominal)}
    return {"cpu": {"nominal": nominal} | sometimes(random, 0.3 * has_parent, **limits)}


def some_queue(random, name):
    cohort = random.choice([None, "north", "north", "north", "south"])
    quotas = [some_quota(random, LIMITED[name], has_parent=bool(cohort)) for _ in FLAVORS]
    flavors = [
        {"name": flavor, "quota": quota} for flavor, quota in zip(FLAVORS, quotas, strict=True)
    ]
    preemption = sometimes(
        random,
        0.6,
        within_queue=random.choice(["lower_priority", "lower_or_newer_equal_priority"]),
        reclaim_within_cohort=random.choice(["lower_priority", "any"]),
        for_fair_share=True,
    )
    if "reclaim_within_cohort" in preemption:
        preemption |= sometimes(random, 0.4, borrow_within_cohort={"policy": "lower_priority"})
    return {
        "name": name,
        "cohort": cohort,
        "pool": random.choice(["default"] * 5 + ["spare", "empty"]),
        **random.choice([{"quota": quotas[0]}, {"quota": quotas[0]}, {"flavors": flavors}, {}]),
        "strategy": random.choice(["best_effort_fifo", "strict_fifo"]),
        "weight": random.choice([0, 1, 1, 3]),
        "preemption": preemption,
    } | sometimes(
        random,
        0.12,
        min_runtime="4s",
        max_running_jobs=1,
        max_queued_jobs=1,
        max_priority=1,
        stop_policy=random.choice(["hold", "hold_and_drain"]),
        when_can_borrow="try_next_flavor",
        when_can_preempt="preempt",
    )


def some_definition(random):
    kind = random.choice(["queue"] * 5 + ["cohort", "flavor", "alias"])
    name = random.choice(
        {"queue": [*LIMITED], "cohort": COHORTS, "flavor": FLAVORS, "alias": ["also"]}[kind]
    )
    if random.random() < 0.1:
        return name, {"type": f"delete_{kind}", "name": name}
    if kind == "queue":
        definition = some_queue(random, name)
    elif kind == "cohort":
        parent = random.choice([None, *(other for other in COHORTS if other != name)])
        definition = {"parent": parent, "quota": some_quota(random, 2, has_parent=bool(parent))}
    elif kind == "flavor":
        definition = sometimes(
            random, 0.4, pool=random.choice(["spare", "empty"]), node_labels={"zone": "x"}
        )
    else:
        definition = {"queue": random.choice(QUEUES)}
    return name, {"type": f"apply_{kind}", kind: definition | {"name": name}}


def some_command(random, make_job):
    job_id = random.choice(IDS)
    match random.randrange(14):
        case 0 | 1 | 2 | 3 | 4:
            return job_id, {"type": "submit", "job": make_job(random, job_id)}
        case 5 | 6:
            return some_definition(random)
        case 7:
            pool, name, *_ = random.choice(NODES)
            verb = random.choice(["cordon", "drain", "uncordon", "uncordon", "uncordon"])
            return name, {"type": verb, "node": name, "pool": pool}
        case 8 | 9:
            changes = {
                "queue": random.choice(QUEUES),
                "priority": random.randrange(3),
                "parallelism": random.randrange(6),
            }
            change = dict([random.choice([*changes.items()])])
            return job_id, {"type": "update", "id": job_id, **change}
    verbs = ["cancel", "delete", "delete", "suspend", "resume", "resume", "retry", "explain"]
    return job_id, {"type": random.choice(verbs), "id": job_id}
