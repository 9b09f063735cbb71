# The build context is the folder above this one.
ARG MIRROR
FROM ${MIRROR:-public.ecr.aws}/docker/library/python:3.11-slim-bookworm
# CDK cannot make Docker pull a base that it has stored, so a revision also fetches Debian's fixes itself.
ARG REVISION
RUN if [ -n "$REVISION" ]; then \
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get upgrade --yes && rm -rf /var/lib/apt/lists/*; fi
COPY credentials/requirements.txt /app/
RUN python -m pip install --no-cache-dir --only-binary :all: -r /app/requirements.txt
COPY credentials/*.py /app/etcd_agent/credentials/
COPY runtime/client_secret.py /app/etcd_agent/runtime/
# COPY keeps the modes that the builder's umask gave, and the asset's hash does not cover them.
RUN chmod -R u=rwX,go=rX /app && python -m compileall -q /app
# Fargate gives a volume to root unless the image declares it on a path that it has chowned.
RUN install -d -o 823 -g 823 -m 0755 /credentials
VOLUME /credentials
ENV PYTHONPATH=/app
USER 823:823
