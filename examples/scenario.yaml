# A sweep under a quota, with one failing index and a node that is cut off for five minutes.
nodes: [{name: n, count: 2, resources: {cpu: 8, memory: 32Gi}}]
steps:
  - command: {type: apply_queue, queue: {name: research, quota: {cpu: {nominal: 10}}}}
  - at: 1s
    command:
      type: submit
      job: {id: sweep, queue: research, command: train, completions: 40, backoff_limit: 3}
    duration: 2m
    runs: {"3": [{exit_code: 1, duration: 5s}]}
  - at: 2s
    command: {type: submit, job: {id: too-big, command: train, resources: {cpu: 64}}}
  - {at: 1m, disconnect: n-0, for: 5m}
