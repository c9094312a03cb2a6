# Two teams lend each other the quota that they do not use.
- name: research
  cohort: lab
  quota: {cpu: {nominal: 24}, gpu: {nominal: 6}}
  min_runtime: 10m
- name: reports
  cohort: lab
  quota: {cpu: {nominal: 8, borrowing_limit: 8}, gpu: {nominal: 2}}
  preemption: {reclaim_within_cohort: any}
