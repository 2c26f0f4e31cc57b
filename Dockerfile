# One image for the operator, the webhook and the uninstall hook. See docs/reference/operations.md.
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ONLY_BINARY=:all:
WORKDIR /src
# Dependencies come first, so that an edit to the source reuses their layer.
COPY requirements requirements
RUN pip install --require-hashes --requirement requirements/build.txt \
    && python -m venv --without-pip /opt/muster \
    && pip --python /opt/muster/bin/python install --require-hashes \
        --requirement requirements/runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY crds crds
COPY charts charts
COPY hack/muster_sandbox hack/muster_sandbox
COPY webhook webhook
COPY operator operator
RUN python -m hatchling build --target wheel \
    && pip --python /opt/muster/bin/python install --no-index --no-deps dist/*.whl

FROM ${PYTHON_IMAGE}
LABEL org.opencontainers.image.title="kube-muster" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
CMD ["muster", "--help"]
