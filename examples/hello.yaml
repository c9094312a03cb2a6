# Four indexes, two at a time. Index 2 fails once, and runs again a second later.
id: hello
command: |
  if [ "$KLAMM_INDEX/$KLAMM_ATTEMPT" = 2/1 ]; then echo "not yet"; exit 1; fi
  echo "hello from index $KLAMM_INDEX"
resources: {cpu: 100m}
completions: 4
parallelism: 2
backoff_limit_per_index: 1
reschedule: {delay: 1s}
