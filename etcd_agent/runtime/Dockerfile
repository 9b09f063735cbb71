ARG MIRROR
ARG ETCD_VERSION=3.5.36
FROM ${MIRROR:-gcr.io}/etcd-development/etcd:v${ETCD_VERSION} AS etcd

FROM ${MIRROR:-public.ecr.aws}/docker/library/python:3.11-slim-bookworm
# CDK cannot make Docker pull a newer base image than the one in its cache. When `etcd.image_revision` is set,
# the build therefore installs Debian's updates itself.
ARG REVISION
RUN if [ -n "$REVISION" ]; then \
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get upgrade --yes && rm -rf /var/lib/apt/lists/*; fi
COPY --from=etcd /usr/local/bin/etcd /usr/local/bin/etcdctl /usr/local/bin/etcdutl /usr/local/bin/
COPY requirements.txt /app/
RUN python -m pip install --no-cache-dir --only-binary :all: -r /app/requirements.txt
COPY . /app/etcd_agent/runtime/
# Make the files readable by the agent's user. Copied files keep the modes that the builder's umask gave them,
# and CDK's asset hash does not cover modes.
RUN chmod -R u=rwX,go=rX /app && python -m compileall -q /app
# Fargate makes root the owner of a volume, unless the image declares the volume on a folder with another owner.
RUN install -d -o 823 -g 823 -m 0700 /var/lib/etcd
VOLUME /var/lib/etcd
ENV PYTHONPATH=/app
USER 823:823
CMD ["python", "-m", "etcd_agent.runtime"]
