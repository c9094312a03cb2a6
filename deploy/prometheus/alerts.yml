groups:
  - name: klamm
    rules:
      - alert: KlammServiceMissing
        expr: |
          absent(klamm_ready{service="deduper"}) or absent(klamm_ready{service="rescheduler"})
          or absent(klamm_ready{service="admission"}) or absent(klamm_ready{service="scheduler"})
          or absent(klamm_ready{service="projector"}) or absent(klamm_ready{service="gateway"})
          or absent(klamm_ready{service="accounting"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.service }} is running. Start one; its work waits in Kafka."

      - alert: KlammServiceStuck
        expr: max by (service) (klamm_service_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} is over a minute behind. Run `klamm doctor`."

      - alert: KlammNotReady
        expr: klamm_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.service }} is not ready. Its /readyz says why."

      - alert: KlammLagging
        expr: sum by (service) (klamm_inbox_lag_records) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} is behind. Add an instance of it."

      - alert: KlammBacklog
        expr: sum(klamm_backlog_commands) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Commands come faster than the rescheduler takes them. Add an instance of it."

      - alert: KlammSlowCommits
        expr: |
          histogram_quantile(0.9, sum by (service, le) (rate(klamm_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} commits slowly. Look at the brokers, then at its CPU."

      - alert: KlammRestoringOften
        expr: sum by (service) (increase(klamm_restores_total[15m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} keeps restoring. Its log has the cause."

      - alert: KlammJobsHaveNoNodes
        expr: sum(klamm_jobs{reason="NoNodes"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Jobs wait for a pool that has no executor. `klamm doctor` names the pool."

      - alert: KlammDeadLetters
        expr: sum by (service) (increase(klamm_dead_letters_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.service }} got bad records. `klamm dead-letters` has the causes."

      - alert: KlammQuotaFull
        expr: |
          max by (queue, flavor, resource) (klamm_quota_used / (klamm_quota_nominal > 0)) >= 0.95
          and on (queue) klamm_queue_waiting_jobs > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Jobs of {{ $labels.queue }} wait, and its {{ $labels.resource }} quota is full."

      - alert: KlammBudgetLow
        expr: max by (queue, resource) (klamm_budget_left_hours / (klamm_budget_hours > 0)) < 0.1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has under a tenth of its {{ $labels.resource }} budget left."
      - alert: KlammManyPreemptions
        expr: sum by (queue) (increase(klamm_preemptions_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} keeps losing work to preemption. Consider a min_runtime."

      - alert: KlammManyFollowUps
        expr: sum by (queue) (increase(klamm_follow_ups_total[15m])) > 100
        labels: {severity: info}
        annotations:
          summary: "Attempts of {{ $labels.queue }} keep failing. `klamm events` shows which."

      - alert: KlammNodesLost
        expr: |
          max by (pool) (klamm_nodes{state="lost"} - min_over_time(klamm_nodes{state="lost"}[30m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has lost nodes. `klamm node list` names them."

      - alert: KlammNodesQuarantined
        expr: sum by (pool) (max_over_time(klamm_quarantined_nodes[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has quarantined nodes. `klamm node list` says why."
