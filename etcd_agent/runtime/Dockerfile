ARG ETCD_VERSION=3.5.36
FROM gcr.io/etcd-development/etcd:v${ETCD_VERSION} AS etcd

FROM public.ecr.aws/docker/library/python:3.11-slim-bookworm
COPY --from=etcd /usr/local/bin/etcd /usr/local/bin/etcdctl /usr/local/bin/etcdutl /usr/local/bin/
COPY requirements.txt /app/
RUN python -m pip install --no-cache-dir --only-binary :all: -r /app/requirements.txt
COPY . /app/etcd_agent/runtime/
# Fargate gives a volume to root unless the image declares it on a path that it has chowned.
RUN python -m compileall -q /app && install -d -o 823 -g 823 -m 0700 /var/lib/etcd
VOLUME /var/lib/etcd
ENV PYTHONPATH=/app
USER 823:823
CMD ["python", "-m", "etcd_agent.runtime"]
