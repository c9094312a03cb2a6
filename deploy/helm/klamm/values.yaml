image:
  repository: ""  # required: build the Dockerfile, and push it where the cluster can pull it
  tag: ""         # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Every `secret` is the name of an existing Secret in the release's namespace.
kafka:
  brokers: ""     # required: host:port, separated by commas
  protocol: PLAINTEXT
  saslMechanism: SCRAM-SHA-512
  secret: ""      # with `username` and `password`
  caSecret: ""    # with `ca.crt`
  certSecret: ""  # with `tls.crt` and `tls.key`
redis:
  url: ""         # this, or else:
  secret: ""      # with `url`, for one that holds a password

# For every service, each without the prefix KLAMM_.
settings:
  # The executor's pods are taken for lost if it is away for longer, as during an upgrade.
  NODE_TIMEOUT: 2m

# Each service may set any of these for itself.
defaults:
  enabled: true
  replicas: 1
  settings: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  maxUnavailable: 1
  terminationGracePeriodSeconds: 30
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  # Needs an adapter that serves the metric, summed for each pod, to the custom metrics API.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 4  # more than the partitions do no work
    metric: klamm_inbox_lag_records
    target: 1000

services:
  deduper: {}
  rescheduler:
    resources:
      limits: {memory: 4Gi}
  admission: {}
  scheduler:
    resources:
      limits: {memory: 4Gi}
  projector: {}
  accounting: {}
  gateway:
    replicas: 2
    secret: ""         # required: with `token`, the first admin's
    keyringSecret: ""  # with `keyring.yaml`, for the other tokens
    service: {type: ClusterIP, port: 8470}
  executor:
    pool: default
    name: kubernetes       # unique in its pool, and never changed while it has pods
    namespace: klamm-jobs  # of the jobs' pods
    createNamespace: true
    podSecurity: baseline  # enforced in a namespace that the chart creates
    nodes: ""              # a label selector
    allow: []              # such as spec.serviceAccountName=trainer
    kafkaSecret: ""        # in place of kafka.secret, for a user with the executor's few ACLs
    # The sources of a projected volume. A file `name` is for every queue, `queue/name` for one.
    secrets: []
  buildkite:
    enabled: false
    secret: ""  # with `agent-token` for Buildkite, and `token` for the gateway
    stack: klamm
    queue: _default
    job: {image: "buildkite/agent:3", command: [buildkite-agent-entrypoint, start]}
