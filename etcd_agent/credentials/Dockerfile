# The build context is the folder above this one.
ARG MIRROR
FROM ${MIRROR:-public.ecr.aws}/docker/library/python:3.11-slim-bookworm
# CDK cannot make Docker pull a newer copy of a cached base image, so a build with REVISION set installs
# Debian's updates itself.
ARG REVISION
RUN if [ -n "$REVISION" ]; then \
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get upgrade --yes && rm -rf /var/lib/apt/lists/*; fi
COPY credentials/requirements.txt /app/
RUN python -m pip install --no-cache-dir --only-binary :all: -r /app/requirements.txt
COPY credentials/*.py /app/etcd_agent/credentials/
COPY runtime/client_secret.py /app/etcd_agent/runtime/
# Set the file modes, because COPY keeps those from the builder's umask, which CDK's asset hash ignores.
RUN chmod -R u=rwX,go=rX /app && python -m compileall -q /app
# Fargate makes root the owner of a volume, unless the image declares VOLUME on a folder with another owner.
RUN install -d -o 823 -g 823 -m 0755 /credentials
VOLUME /credentials
ENV PYTHONPATH=/app
USER 823:823
