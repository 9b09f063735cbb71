ARG MIRROR
FROM ${MIRROR:-public.ecr.aws}/docker/library/python:3.11-slim-bookworm
# CDK cannot make Docker pull a newer base image than the one it has cached. When REVISION is set, the build
# therefore installs Debian's updates itself.
ARG REVISION
RUN if [ -n "$REVISION" ]; then \
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get upgrade --yes && rm -rf /var/lib/apt/lists/*; fi
RUN apt-get update && apt-get install --yes --no-install-recommends haproxy && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /app/
RUN python -m pip install --no-cache-dir --only-binary :all: -r /app/requirements.txt
COPY *.py haproxy.cfg /app/contiv_etcd/proxy/
# Set fixed file modes. COPY keeps the modes from the builder's umask, which the asset's hash ignores.
RUN chmod -R u=rwX,go=rX /app && python -m compileall -q /app
ENV PYTHONPATH=/app
USER 823:823
CMD ["python", "-m", "contiv_etcd.proxy"]
