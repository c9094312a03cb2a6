# 500 shards. Those that end in 7 fail once, and run again. Two fail for good.
id: sweep-42
queue: research
labels: {team: vision}
command: |
  echo "shard $KLAMM_INDEX, attempt $KLAMM_ATTEMPT"
  sleep 0.5
  case $KLAMM_INDEX/$KLAMM_ATTEMPT in
    120/* | 333/*) echo "the input is corrupt" >&2; exit 42 ;;
    *7/1) echo "the connection was reset" >&2; exit 1 ;;
  esac
resources: {cpu: 100m}
completions: 500
backoff_limit_per_index: 2
failure_policy: [{action: fail_index, exit_codes: [42]}]
