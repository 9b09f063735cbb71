FROM public.ecr.aws/docker/library/python:3.11-slim-bookworm
RUN python -m pip install --no-cache-dir etcd3aio==0.3.0
COPY client.py /
# COPY keeps the mode that the builder's umask gave.
RUN chmod 0644 /client.py
USER 65534
CMD ["python", "/client.py", "/run/etcd"]
