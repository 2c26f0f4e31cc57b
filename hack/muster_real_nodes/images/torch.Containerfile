ARG PYTHON_IMAGE
FROM ${PYTHON_IMAGE}
RUN --mount=type=bind,source=wheels,target=/wheels pip install --no-index --no-cache-dir /wheels/*
