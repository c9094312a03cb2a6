# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'klamm_ready{service="deduper"}', values: 1x30}
      - {series: 'klamm_ready{service="rescheduler"}', values: 1x30}
      - {series: 'klamm_ready{service="admission"}', values: 1x10 0x20}
      - {series: 'klamm_ready{service="scheduler"}', values: 1x10 stale}
      - {series: 'klamm_ready{service="projector"}', values: 1x30}
      - {series: 'klamm_ready{service="gateway"}', values: 1x30}
      - {series: 'klamm_ready{service="accounting"}', values: 1x30}
      - {series: 'klamm_inbox_lag_records{service="deduper"}', values: 10x10 9000x20}
      - {series: 'klamm_backlog_commands{partition="0"}', values: 10x10 9000x20}
      - {series: 'klamm_commit_seconds_bucket{service="deduper",le="1"}', values: 0+9x10 90x20}
      - {series: 'klamm_commit_seconds_bucket{service="deduper",le="5"}', values: 0+9x31}
      - {series: 'klamm_commit_seconds_bucket{service="deduper",le="+Inf"}', values: 0+9x31}
      - {series: 'klamm_restores_total{service="deduper"}', values: 4x10 4+10x20}
      - {series: 'klamm_jobs{state="queued",reason="NoNodes"}', values: 0x10 3x20}
      - {series: 'klamm_dead_letters_total{service="deduper"}', values: 0x20 1x10}
      - {series: 'klamm_preemptions_total{queue="a"}', values: 0+1x10 10+20x20}
      - {series: 'klamm_follow_ups_total{queue="a"}', values: 0+1x10 10+20x20}
      - {series: 'klamm_nodes{pool="default",state="lost"}', values: 2x15 3x15}
      - {series: 'klamm_quarantined_nodes{pool="default"}', values: 0x20 1x5 0x5}
      - {series: 'klamm_service_lag_seconds{service="projector"}', values: 5x10 5+60x20}
    promql_expr_test:
      - {eval_time: 10m, expr: count(ALERTS), exp_samples: []}
      - eval_time: 30m
        expr: count by (alertname, service) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="KlammServiceMissing",service="scheduler"}', value: 1}
          - {labels: '{alertname="KlammNotReady",service="admission"}', value: 1}
          - {labels: '{alertname="KlammLagging",service="deduper"}', value: 1}
          - {labels: '{alertname="KlammBacklog"}', value: 1}
          - {labels: '{alertname="KlammSlowCommits",service="deduper"}', value: 1}
          - {labels: '{alertname="KlammRestoringOften",service="deduper"}', value: 1}
          - {labels: '{alertname="KlammJobsHaveNoNodes"}', value: 1}
          - {labels: '{alertname="KlammDeadLetters",service="deduper"}', value: 1}
          - {labels: '{alertname="KlammManyPreemptions"}', value: 1}
          - {labels: '{alertname="KlammManyFollowUps"}', value: 1}
          - {labels: '{alertname="KlammNodesLost"}', value: 1}
          - {labels: '{alertname="KlammNodesQuarantined"}', value: 1}
          - {labels: '{alertname="KlammServiceStuck",service="projector"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'klamm_quota_nominal{queue="short",resource="cpu"}', values: 8x70}
      - {series: 'klamm_quota_used{queue="short",resource="cpu"}', values: 8x70}
      - {series: 'klamm_queue_waiting_jobs{queue="short"}', values: 3x70}
      - {series: 'klamm_quota_nominal{queue="content",resource="cpu"}', values: 8x70}
      - {series: 'klamm_quota_used{queue="content",resource="cpu"}', values: 8x70}
      - {series: 'klamm_queue_waiting_jobs{queue="content"}', values: 0x70}
    promql_expr_test:
      - eval_time: 70m
        expr: count by (queue) (ALERTS{alertname="KlammQuotaFull",alertstate="firing"})
        exp_samples: [{labels: '{queue="short"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'klamm_budget_hours{queue="spent",resource="gpu"}', values: 100x5}
      - {series: 'klamm_budget_left_hours{queue="spent",resource="gpu"}', values: 0x5}
      - {series: 'klamm_budget_hours{queue="thrifty",resource="gpu"}', values: 100x5}
      - {series: 'klamm_budget_left_hours{queue="thrifty",resource="gpu"}', values: 50x5}
      - {series: 'klamm_budget_hours{queue="barred",resource="gpu"}', values: 0x5}
      - {series: 'klamm_budget_left_hours{queue="barred",resource="gpu"}', values: 0x5}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="KlammBudgetLow",alertstate="firing"})
        exp_samples: [{labels: '{queue="spent"}', value: 1}]
