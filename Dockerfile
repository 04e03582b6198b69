# One image for the command line, Dataflow workers and the Flex Template launcher (docs/guides/scaling.md).
# tests/pipeline/beam/scale/test_image.py holds these versions to uv.lock and to the launcher's check.
FROM apache/beam_python3.11_sdk:2.78.0 AS beam
# Only the launcher's binary is taken from this image.
# hadolint ignore=DL3007
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:latest AS launcher

FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.13.15 && python -m venv /opt/perturb
WORKDIR /source
COPY pyproject.toml uv.lock ./
# --locked fails if the lock file is behind pyproject.toml.
RUN uv export --quiet --locked --no-emit-project --extra dask --extra dataflow --extra s3 \
        --output-file requirements.txt \
    && uv pip install --no-cache --python /opt/perturb --compile-bytecode --require-hashes \
        --no-deps --requirement requirements.txt
COPY . .
RUN uv pip install --no-cache --python /opt/perturb --compile-bytecode --no-deps . \
    && echo 'import perturb.pipeline.cli.flex_template as t; raise SystemExit(t.main())' \
        > /opt/perturb/launch.py

FROM python:3.11-slim-bookworm
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY --from=build /opt/perturb /opt/perturb
# Beam would otherwise run workers in a new environment, which sees no package of this one.
ENV PATH=/opt/perturb/bin:$PATH \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1 \
    FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/perturb/launch.py
WORKDIR /data
# Dataflow starts workers through the entry point. For the command line, add --entrypoint perturb.
ENTRYPOINT ["/opt/apache/beam/boot"]
