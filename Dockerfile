# An image for Spark on Kubernetes. Run `make dist` first. docs/clusters.md says what was tested.
ARG SPARK_VERSION=4.3.0
FROM apache/spark:${SPARK_VERSION} AS spark

# Spark's own images have too old a Python, so only their start scripts are taken.
FROM python:3.14-slim-trixie
ARG SPARK_VERSION
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        openjdk-25-jre-headless libgomp1 libnss-wrapper procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 185 --create-home spark

COPY dist/*.whl jobs/*.py /opt/recsys/
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir /opt/recsys/*.whl "pyspark==${SPARK_VERSION}" \
    && ln -s "$(/opt/venv/bin/python /opt/venv/bin/find_spark_home.py)" /opt/spark \
    && mkdir -m 1777 /opt/spark/work-dir
# Add the jars for your storage here, as in: COPY hadoop-aws-*.jar bundle-*.jar /opt/spark/jars/

ENV SPARK_HOME=/opt/spark PYSPARK_PYTHON=/opt/venv/bin/python PATH=/opt/venv/bin:$PATH
WORKDIR /opt/spark/work-dir
USER 185
ENTRYPOINT ["/opt/entrypoint.sh"]
