# The image in which this kind computes: prebake's `base`, and the kind's libraries.
# `make images PREBAKE_KINDS=examples/voice` builds it, and names it after this folder.
ARG IMAGE=prebake-base:0.1.0

FROM ${IMAGE}
USER root
COPY . /opt/kind
RUN uv pip install --constraints /opt/base.txt /opt/kind
USER prebake
