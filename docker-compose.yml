# Kafka, the three services and a demo feed. See docs/deployment.md.
#
#   docker compose up                            the dashboard is at http://127.0.0.1:8000
#   docker compose --profile observability up    adds Prometheus on 9090 and Grafana on 3000
name: stream-cp

x-command: &command
  image: stream-cp:local
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  environment: &environment
    STREAM_CP_BOOTSTRAP_SERVERS: kafka:19092
    STREAM_CP_STORE: /data/models

x-service: &service
  <<: *command
  restart: unless-stopped
  stop_grace_period: 30s
  environment: &service-environment
    <<: *environment
    STREAM_CP_HTTP_HOST: 0.0.0.0 # Inside the container; `ports` decides what the host exposes.
    STREAM_CP_HTTP_PORT: "8000"
    STREAM_CP_WEBHOOK_URL: ${STREAM_CP_WEBHOOK_URL:-}
  depends_on:
    kafka: { condition: service_healthy }
    train: { condition: service_completed_successfully }
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, os
        service = http.client.HTTPConnection("127.0.0.1", int(os.environ["STREAM_CP_HTTP_PORT"]))
        service.request("GET", "/readyz")
        raise SystemExit(service.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 2m

  scorer:
    <<: *service
    command: [score, --client, confluent]
    volumes: ["models:/data/models"]

  monitor:
    <<: *service
    command: [monitor, --client, confluent]
    environment:
      <<: *service-environment
      STREAM_CP_STATE: /data/state
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/data/models", "state:/data/state"]

  recalibrator:
    <<: *service
    command: [recalibrate, --client, confluent]
    volumes: ["models:/data/models"]

  demo-data:
    <<: *command
    # Every other command waits for this one, so the image that they share is built once, here.
    build: { context: ., dockerfile: services/Dockerfile }
    pull_policy: build
    command: [demo, --save, demo]
    volumes: ["demo:/data/demo"]

  train:
    <<: *command
    command: [train, demo/train.csv, --label, digit, --teacher, linear]
    volumes: ["demo:/data/demo:ro", "models:/data/models"]
    depends_on:
      demo-data: { condition: service_completed_successfully }

  feed:
    <<: *command
    command: [send, demo/stream.csv, --label, digit, --rate, "200", --client, confluent]
    volumes: ["demo:/data/demo:ro", "models:/data/models:ro"]
    depends_on:
      scorer: { condition: service_healthy }
      monitor: { condition: service_healthy }
      recalibrator: { condition: service_healthy }

  prometheus:
    profiles: [observability]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./services/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 5s

  grafana:
    profiles: [observability]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./services/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./services/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      # Anyone who reaches the port may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-cp.json
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 1m

volumes:
  prometheus:
  kafka:
  demo:
  models:
  state:
