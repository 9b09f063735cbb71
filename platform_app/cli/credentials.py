"""`credentials`: a client's files, and the variables that point etcdctl at them."""

import shlex
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.files import replace
from etcd_agent.runtime.tls.client_secrets import read_secret
from platform_app.cli.cluster import Cluster, CommandError


def credentials(cluster: Cluster, arguments: Namespace) -> int:
    if not cluster.secrets:
        raise CommandError("no clients are known: give --stack a stack that declares some")
    name = arguments.client or (next(iter(cluster.secrets)) if len(cluster.secrets) == 1 else None)
    if name not in cluster.secrets:
        raise CommandError(f"--client must be one of: {', '.join(sorted(cluster.secrets))}")
    secret = read_secret(cluster.session.client("secretsmanager"), cluster.secrets[name])
    if secret is None:
        raise CommandError(f"the leader has not filled the secret of {name} yet: see `status`")

    folder: Path = arguments.folder.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    variables = {"ENDPOINTS": secret.endpoint} if secret.endpoint else {}
    for variable, file, text in (
        ("CACERT", "ca.pem", secret.ca),
        ("CERT", f"{name}.pem", secret.cert),
        ("KEY", f"{name}-key.pem", secret.key),
    ):
        replace(folder / file, text.encode())
        variables[variable] = str(folder / file)
    for variable, value in variables.items():
        print(f"export ETCDCTL_{variable}={shlex.quote(value)}")
    return 0
