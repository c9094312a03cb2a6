- name: research
  cohort: lab
  quota: {cpu: {nominal: 6}, memory: {nominal: 16Gi}}
- name: nightly
  cohort: lab
  quota: {cpu: {nominal: 2}}
  strategy: strict_fifo
