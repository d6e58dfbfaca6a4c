# Adds a package of $PREBAKE_KINDS, which is the build's context, to one of prebake's images.
# Its libraries stay out: reading a recipe takes none of them.
ARG IMAGE=prebake-base:0.1.0

FROM ${IMAGE}
USER root
COPY . /opt/kind
RUN uv pip install --no-deps /opt/kind && rm -rf /opt/kind
USER prebake
