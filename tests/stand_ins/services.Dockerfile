# Debian's Postgres and Redis, started as their official images are, for a machine that can pull no image.
ARG BASE
FROM ${BASE}
RUN mkdir -p /etc/postgresql-common && echo "create_main_cluster = false" > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends postgresql redis-server
COPY start-postgres /usr/local/bin/
WORKDIR /data
STOPSIGNAL SIGINT
CMD ["start-postgres"]
