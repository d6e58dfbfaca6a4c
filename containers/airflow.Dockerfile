# Airflow for docker-compose.yaml, with prebake's operators and plugin. It has no torch: the stages have their own images.

# Any Debian or Ubuntu whose python3 is 3.11 or 3.12.
ARG BASE=ubuntu:24.04

FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir uv==0.13.15 \
    && useradd --uid 10001 --no-create-home prebake
ENV PATH=/opt/venv/bin:$PATH VIRTUAL_ENV=/opt/venv UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
COPY requirements/airflow.txt /opt/
RUN uv pip install --requirements /opt/airflow.txt && install -d -m 1777 /var/airflow

# Compose runs it as the user who typed `make up`, who has no name in the image.
ENV USER=prebake PYTHONUNBUFFERED=1 \
    AIRFLOW_HOME=/var/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false \
    AIRFLOW__CORE__EXECUTOR=CeleryExecutor \
    PREBAKE_CPU_POOL=cpu \
    PREBAKE_GPU_POOL=gpu \
    PREBAKE_GPU_QUEUE=gpu

COPY pyproject.toml README.md LICENSE /src/
COPY src /src/src
COPY operators /src/operators
COPY plugins /src/plugins
COPY dags /src/dags
COPY containers/healthy.py /opt/
RUN uv pip install --no-deps /src
USER prebake
