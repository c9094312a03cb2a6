# Uses every message and every kind of record of the release, and nothing newer. Do not add a
# feature to it before that is released.
#
# At 100 s it has a job in each condition. The stored records are from that moment.
nodes:
  - {name: n, count: 2, resources: {cpu: 16, memory: 64Gi, gpu: 2}, labels: {rack: a}}
  - {name: own, pool: own, resources: {cpu: 6}, labels: {kind: own}}
  - {name: spot, pool: spot, resources: {cpu: 1}, taints: ["spot=yes:NoSchedule"]}
  - {name: flaky, pool: flaky, count: 3, resources: {cpu: 1}}
  - {name: small, pool: small, resources: {cpu: 2}}
until: 1h
steps:
  # Definitions.
  - command:
      type: apply_flavor
      flavor:
        name: spot
        pool: spot
        node_taints: ["spot=yes:NoSchedule"]
        tolerations: [{key: spot, operator: Exists}]
  - command: {type: apply_flavor, flavor: {name: own, pool: own, node_labels: {kind: own}}}
  - command: {type: apply_cohort, cohort: {name: site, quota: {gpu: {nominal: 1}}}}
  - command: {type: apply_cohort, cohort: {name: lab, parent: site}}
  - command:
      type: apply_queue
      queue:
        name: borrower
        cohort: lab
        flavors:
          - {name: spot, quota: {cpu: {nominal: 4}}}
          - {name: own, quota: {cpu: {nominal: 2, borrowing_limit: 4, lending_limit: 1}}}
        when_can_borrow: try_next_flavor
  - command:
      type: apply_queue
      queue:
        name: lender
        cohort: lab
        flavors: [{name: own, quota: {cpu: {nominal: 4}}}]
        when_can_preempt: preempt
        preemption:
          within_queue: lower_priority
          reclaim_within_cohort: any
          borrow_within_cohort: {policy: lower_priority, max_priority_threshold: 3}
  - command:
      type: apply_queue
      queue:
        name: narrow
        quota: {cpu: {nominal: 1}}
        strategy: strict_fifo
        max_running_jobs: 1
        max_queued_jobs: 1
        max_priority: 10
  - command: {type: apply_queue, queue: {name: flaky, pool: flaky}}
  - command: {type: apply_queue, queue: {name: greedy, pool: small, min_runtime: 2s}}
  - command:
      type: apply_queue
      queue: {name: starved, pool: small, weight: 2.5, preemption: {for_fair_share: true}}
  - command: {type: apply_queue, queue: {name: unused, stop_policy: hold}}
  - command: {type: apply_queue, queue: {name: brief}}
  - command: {type: apply_alias, alias: {name: team.main, queue: default}}
  - command: {type: apply_alias, alias: {name: brief, queue: default}}
  - command: {type: delete_alias, name: brief}
  - command: {type: delete_queue, name: brief}
  - command:
      type: apply_queue
      queue:
        apiVersion: kueue.x-k8s.io/v1beta2
        kind: ClusterQueue
        metadata: {name: of-kueue}
        spec:
          resourceGroups:
            - coveredResources: [cpu]
              flavors: [{name: own, resources: [{name: cpu, nominalQuota: 1}]}]

  # Jobs that end in each way.
  - command: {type: submit, job: {id: plain, command: x}}
  - command:
      type: submit
      job:
        id: wide
        namespace: team
        queue: main
        labels: {team: vision}
        image: "python:3.12"
        args: [train.py, $(KLAMM_INDEX)]
        templated: true
        working_dir: /data
        env: {EPOCHS: 3}
        secrets: [TOKEN]
        pod: {labels: {a: b}, annotations: {c: d}, spec: {hostname: h}, container: {tty: true}}
        resources: {cpu: 500m, memory: 1Gi, gpu: 0.5}
        limits: {memory: 2Gi}
        node_selector: {rack: a}
        tolerations: [{key: k, value: v, effect: NoExecute}]
        priority: 3
        preemptible: false
        matrix: {LR: [0.1, 0.01], SEED: [1, 2, 3]}
        indexes: "0,2-5"
        parallelism: 2
        backoff_limit: 6
        backoff_limit_per_index: 2
        max_failed_indexes: 2
        failure_policy:
          - {action: fail_index, exit_codes: [42]}
          - {action: ignore, exit_codes: [3]}
          - {action: count, not_exit_codes: [7]}
        success_policy: [{succeeded_indexes: "2-5", succeeded_count: 3}]
        reschedule: {delay: 1s, delay_function: fibonacci, max_delay: 5s, attempts: 3, interval: 1m}
        stop_after_disconnect: 2m
        stop_grace: 5s
        timeout: 1m
        active_deadline: 1h
        ttl_after_finished: never
    runs: {0: [{exit_code: 42}], 2: [{exit_code: 1}, {exit_code: 3}]}
  - command:
      type: submit
      job:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: manifest}
        spec:
          parallelism: 2
          template:
            spec:
              restartPolicy: Never
              containers: [{name: main, image: busybox, command: [echo, hello]}]
  - command: {type: submit, job: {id: failed, command: x}}
    runs: {0: [{exit_code: 1}]}
  - command: {type: submit, job: {id: timed-out, command: x, timeout: 2s}}
    duration: 1m
  - command: {type: submit, job: {id: too-late, command: x, active_deadline: 2s}}
    duration: 1m
  - command: {type: submit, job: {id: orphan, command: x, depends_on: [nobody]}}
  - command: {type: submit, job: {id: expiring, command: x, ttl_after_finished: 1s}}
  - command: {type: submit, job: {id: deleted, command: x}}
    duration: 1m
  - command: {type: submit, job: {id: retried, command: x, backoff_limit: 1, reschedule: {delay: 1h}}}
    runs: {0: [{exit_code: 1}]}
  - command:
      type: submit
      job: {id: gang, command: x, completions: 2, gang: true, gang_label: rack, backoff_limit: 1}
    runs: {0: [{exit_code: 1}]}
    duration: 5s

  # Jobs that are still there at 100 s.
  - command: {type: submit, job: {id: running, queue: narrow, command: x, completions: 3}}
    duration: 70s
  - {at: 1s, command: {type: submit, job: {id: queued, queue: narrow, command: x}}}
  - command: {type: submit, job: {id: dependent, command: x, depends_on: [plain, running]}}
  - command: {type: submit, job: {id: cancelled, command: x, depends_on: [dependent]}}
  - command: {type: submit, job: {id: suspended, command: x, suspend: true}}
  - command: {type: submit, job: {id: too-large, command: x, resources: {cpu: 100}}}
  - command: {type: submit, job: {id: no-queue, queue: later, command: x}}
  - command:
      type: submit
      job: {id: backing-off, command: x, backoff_limit: 1, reschedule: {delay: 3m}}
    runs: {0: [{exit_code: 1}]}

  # Preemption: for quota, and for a fair share.
  - command:
      type: submit
      job: {id: borrowing, queue: borrower, command: x, completions: 3, resources: {cpu: 2}}
    duration: 2m
  - at: 5s
    command: {type: submit, job: {id: reclaiming, queue: lender, command: x, resources: {cpu: 4}}}
  - command: {type: submit, job: {id: greedy, queue: greedy, command: x, completions: 5}}
    duration: 20s
  - {at: 5s, command: {type: submit, job: {id: starved, queue: starved, command: x}}}

  # A job that keeps its room between two indexes, and one that recalls what has no node yet.
  - at: 90s
    command:
      type: submit
      job:
        {id: stepwise, queue: greedy, command: x, completions: 2, parallelism: 1, resources: {cpu: 2}}
  - at: 90.5s
    command:
      type: submit
      job: {id: work-queue, queue: greedy, command: x, completions: 5, completion_mode: work_queue}

  # Commands for jobs, and their refusals.
  - {at: 2s, command: {type: submit, job: {id: refused, queue: narrow, command: x}}}
  - {at: 2s, command: {type: submit, job: {id: rejected, queue: narrow, command: x, priority: 11}}}
  - {at: 2s, command: {type: submit, job: {id: plain, command: x}}}
  - {at: 3s, command: {type: explain, id: queued}}
  - {at: 3s, command: {type: explain, id: wide}}
  - {at: 3s, command: {type: explain, id: greedy}}
  - {at: 3s, command: {type: cancel, id: cancelled}}
  - {at: 3s, command: {type: delete, id: deleted}}
  - {at: 3s, command: {type: retry, id: retried}}
  - {at: 3s, command: {type: delete_queue, name: narrow}}
  - {at: 7s, command: {type: update, id: greedy, priority: 1, parallelism: 2}}
  - {at: 9s, command: {type: suspend, id: greedy}}
  - {at: 10s, command: {type: resume, id: greedy}}

  # Nodes.
  - command:
      type: submit
      job: {id: cut-off, queue: flaky, command: x, completions: 2, stop_after_disconnect: 1m}
    duration: 2m
  - {at: 5s, disconnect: flaky-0, for: 40s}
  - {at: 50s, command: {type: drain, pool: flaky, node: flaky-1}}
  - {at: 55s, command: {type: uncordon, pool: flaky, node: flaky-1}}
  - {at: 60s, command: {type: cordon, node: n-1}}
  - {at: 60s, disconnect: flaky-2, for: 1m}
