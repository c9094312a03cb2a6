# Klamm on one host. Any of its services scales: docker compose up --detach --scale scheduler=3
# Kafka has no password here, so whoever can reach its port can run code on the executors.
name: klamm

x-service: &service
  image: ${KLAMM_IMAGE:-klamm:local}
  # There is no such image to pull: the deduper's entry builds it.
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # Not until healthy: a service waits for its servers by itself.
  depends_on: [kafka]
  environment: &environment
    KLAMM_KAFKA: kafka:19092
    KLAMM_REDIS: redis://redis:6379
    KLAMM_PARTITIONS: ${KLAMM_PARTITIONS:-4}
    KLAMM_LOG_LEVEL: ${KLAMM_LOG_LEVEL:-info}
  logging:
    driver: json-file
    options: {max-size: 50m, max-file: "3"}

services:
  kafka:
    image: ${KAFKA_IMAGE:-apache/kafka:4.1.2}
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      CLUSTER_ID: a2xhbW0tY29tcG9zZS0wMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      # A producer that came first would create `commands` with the wrong settings.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 5m

  redis:
    image: ${REDIS_IMAGE:-redis:8}
    restart: unless-stopped
    # It saves nothing, since the view is rebuilt from Kafka. Its port is not published.
    command: [redis-server, --save, "", --protected-mode, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  deduper:
    <<: *service
    build:
      context: .
      args: {PYTHON_IMAGE: "${PYTHON_IMAGE:-python:3.12-slim}"}
    command: [serve, deduper]

  rescheduler:
    <<: *service
    command: [serve, rescheduler]

  admission:
    <<: *service
    command: [serve, admission]

  scheduler:
    <<: *service
    command: [serve, scheduler]

  executor:
    <<: *service
    command: [serve, executor]
    # Longer than the 30 s that attempts get by default.
    stop_grace_period: 45s
    environment:
      <<: *environment
      KLAMM_NODE_RESOURCES: ${KLAMM_NODE_RESOURCES:-}

  projector:
    <<: *service
    command: [serve, projector]
    depends_on: [kafka, redis]

  gateway:
    <<: *service
    command: [serve, gateway]
    depends_on: [kafka, redis]
    # A range, so that it can scale. `docker compose port gateway 8470` says which was taken.
    ports: ["127.0.0.1:${GATEWAY_PORTS:-8470-8479}:8470"]
    volumes: [gateway:/var/lib/klamm]
    environment:
      <<: *environment
      KLAMM_TOKEN_FILE: /var/lib/klamm/token
      KLAMM_KEYRING_FILE: /var/lib/klamm/keyring.yaml
      # For `docker compose exec gateway klamm ...`.
      KLAMM_GATEWAY: http://127.0.0.1:8470

  accounting:
    <<: *service
    command: [serve, accounting]

  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    healthcheck:
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", "1"]
      interval: 10s

  grafana:
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.2.0}
    restart: unless-stopped
    depends_on: [prometheus]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/klamm.json
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 2m

volumes:
  kafka:
  gateway:
  prometheus:
  grafana:
