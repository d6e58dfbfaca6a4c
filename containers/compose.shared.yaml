# Opens what other hosts need, on one address: Airflow's API and Redis, each behind its password. Postgres stays closed.
# `make up PREBAKE_SHARE=<address>` adds this file. The traffic is not encrypted, so use a private network.

services:
  api-server:
    ports: !override ["${PREBAKE_SHARE:?}:${PREBAKE_PORT}:8080"]
  redis:
    ports: ["${PREBAKE_SHARE:?}:${PREBAKE_REDIS_PORT}:6379"]
