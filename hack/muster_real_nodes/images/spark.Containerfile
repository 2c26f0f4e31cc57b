ARG PYTHON_IMAGE
FROM ${PYTHON_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && apt-get clean
RUN --mount=type=bind,source=wheels,target=/wheels pip install --no-index --no-cache-dir /wheels/*
COPY spark-entrypoint /usr/local/bin/
ENV SPARK_HOME=/usr/local/lib/python3.11/dist-packages/pyspark
WORKDIR /tmp
ENTRYPOINT ["spark-entrypoint"]
