FROM public.ecr.aws/docker/library/python:3.11-slim-bookworm
RUN python -m pip install --no-cache-dir etcd3aio==0.3.0
COPY client.py /
# COPY keeps the file's mode. If the build machine's umask is strict, a non-root user could not read the file.
RUN chmod 0644 /client.py
USER 65534
CMD ["python", "/client.py", "/run/etcd"]
