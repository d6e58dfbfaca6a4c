# A Celery worker that runs shards, one for each GPU of its host. `make join` starts it alone, and
# docker-compose.yaml extends it. It knows Redis's password, and no other secret.

services:
  gpu-worker:
    image: ${STACK_IMAGE:?Start the stack with make up}
    command: airflow celery worker --skip-serve-logs --queues gpu --celery-hostname worker@%h
    hostname: ${STACK_HOST}-${STACK_DEVICE}
    user: ${STACK_USER}
    init: true
    restart: unless-stopped
    environment:
      AIRFLOW__CELERY__BROKER_URL: &redis redis://:${STACK_REDIS_PASSWORD:?}@${STACK_REDIS}/0
      AIRFLOW__CELERY__RESULT_BACKEND: *redis
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${STACK_SLOTS}
      AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: 604800
      AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://${STACK_API}/execution/
      AIRFLOW__LOGGING__BASE_LOG_FOLDER: /var/log/airflow
      C_FORCE_ROOT: "true"
      HOME: ${STACK_HOME}  # so that `~` in a recipe means what it does on the host
      PREBAKE_RECIPES:
      PREBAKE_WORKSPACE:
      PREBAKE_ALLOWED_ROOTS:
      PREBAKE_IMAGE:
      PREBAKE_DOCKER_NETWORK:
      PREBAKE_TUNING:
      PREBAKE_GPUS: ${STACK_GPUS}
      _PREBAKE_STACK: ${COMPOSE_PROJECT_NAME}
    # `make up` adds the workspace and the folders that the recipes name, each where it is on the host.
    volumes:
      - {type: bind, source: "${STACK_SOCKET}", target: /var/run/docker.sock}
      - {type: bind, source: "${STACK_DAGS}", target: /opt/dags, read_only: true}
      - {type: bind, source: "${STACK_LOGS}", target: /var/log/airflow}
    healthcheck:
      test: CELERY_BROKER_URL=$$AIRFLOW__CELERY__BROKER_URL celery inspect ping --timeout 10 -d worker@$$HOSTNAME
      interval: 20s
      timeout: 40s
      start_period: 5m
