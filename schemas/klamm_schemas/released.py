"""The fields that each form had when it was first released.

A release refuses a form with a field that it does not know. `Form` therefore leaves any field that
is not listed here out of what it writes, for as long as that field has its default.

Never add a field to an entry. A new form gets its entry when it is first released.
"""

_FIELDS = {
    "queue.Quota": "nominal borrowing_limit lending_limit",
    "queue.FlavorQuota": "name quota",
    "queue.BorrowWithinCohort": "policy max_priority_threshold",
    "queue.Preemption": "within_queue reclaim_within_cohort borrow_within_cohort for_fair_share",
    "queue.Queue": """
        name quota flavors type cohort pool strategy when_can_borrow when_can_preempt weight
        preemption min_runtime max_running_jobs max_queued_jobs max_priority stop_policy
    """,
    "queue.Cohort": "name quota flavors type parent",
    "queue.Flavor": "type name pool node_labels node_taints tolerations",
    "queue.Alias": "type name queue",
    "taints.Taint": "key value effect",
    "taints.Toleration": "key operator value effect",
    "job.FailureRule": "action exit_codes not_exit_codes",
    "job.SuccessRule": "succeeded_indexes succeeded_count",
    "job.Reschedule": "delay delay_function max_delay attempts interval",
    "job.Job": """
        id queue namespace labels command working_dir image args env templated secrets pod resources
        limits node_selector tolerations priority preemptible completions matrix indexes
        completion_mode parallelism gang gang_label suspend backoff_limit backoff_limit_per_index
        max_failed_indexes failure_policy success_policy reschedule stop_after_disconnect stop_grace
        timeout active_deadline depends_on ttl_after_finished
    """,
    "pod.Pod": "labels annotations spec container",
    "commands.SubmitJob": "version request_id type job",
    "commands.ControlJob": "version request_id type id uid",
    "commands.UpdateJob": "version request_id type id uid queue priority parallelism",
    "commands.ApplyQueue": "version request_id type queue",
    "commands.ApplyCohort": "version request_id type cohort",
    "commands.ApplyFlavor": "version request_id type flavor",
    "commands.ApplyAlias": "version request_id type alias",
    "commands.DeleteDefinition": "version request_id type name",
    "commands.ControlNode": "version request_id type node pool",
    "scenario.NodeGroup": "name count numbered pool resources labels taints",
    "scenario.ScriptedRun": "exit_code duration",
    "scenario.Step": "at command duration runs disconnect outage",
    "scenario.Scenario": "nodes until steps",
}


def first_fields(form: type) -> list[str] | None:
    """None for a form that has no entry, and so no older reader."""
    module = form.__module__.removeprefix("klamm_schemas.")
    fields = _FIELDS.get(f"{module}.{form.__name__}")
    return None if fields is None else fields.split()
