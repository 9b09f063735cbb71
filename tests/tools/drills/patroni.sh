#!/usr/bin/env bash
# Installs PostgreSQL from conda-forge and Patroni from PyPI under $1.
set -euo pipefail
tools=$1

micromamba create --yes --quiet --prefix "$tools/postgresql" --override-channels --channel conda-forge \
  postgresql=18.6
python3 -m venv --clear "$tools/patroni"
"$tools/patroni/bin/pip" install --quiet --disable-pip-version-check \
  'patroni[etcd3]==4.1.5' 'psycopg[binary]==3.3.11' python-etcd==0.4.5 dnspython==2.9.2 urllib3==2.8.1
mkdir -p "$tools/bin"
ln -sf ../postgresql/bin/postgres ../patroni/bin/patroni "$tools/bin"
"$tools/bin/postgres" --version
"$tools/bin/patroni" --version
