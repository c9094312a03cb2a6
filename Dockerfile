# One image for every service: `docker run klamm serve scheduler`.
ARG PYTHON_IMAGE=python:3.12-slim

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
RUN python -m venv /opt/klamm
COPY pyproject.toml requirements.lock README.md ./
COPY schemas/klamm_schemas schemas/klamm_schemas
COPY services/klamm services/klamm
RUN /opt/klamm/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --home-dir /var/lib/klamm --create-home klamm
COPY --from=build /opt/klamm /opt/klamm
COPY deploy/healthcheck /usr/local/bin/healthcheck
ENV PATH=/opt/klamm/bin:$PATH \
    KLAMM_HEALTH_ADDRESS=0.0.0.0:8471 \
    KLAMM_GATEWAY_ADDRESS=0.0.0.0:8470 \
    KLAMM_EXECUTOR_DIR=/var/lib/klamm/executors
# By number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /var/lib/klamm
EXPOSE 8470 8471
# A service is not ready while partitions move, and that must not fail `compose up --wait`.
HEALTHCHECK --interval=5s --timeout=5s --retries=24 --start-period=5m CMD ["healthcheck"]
ENTRYPOINT ["klamm"]
CMD ["--help"]
