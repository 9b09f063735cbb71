"""The `credentials` command, which writes a client's files and prints the variables that etcdctl needs."""

import os
import shlex
import sys
from argparse import Namespace

import boto3

from etcd_agent.credentials.folder import Folder
from etcd_agent.credentials.secret import NotFilled, fetch_secret
from etcd_agent.credentials.watch import watch
from etcd_agent.runtime.files import replace
from platform_app.cli.errors import CommandError
from platform_app.cli.vault.cluster import Cluster


def credentials(cluster: Cluster, arguments: Namespace) -> int:
    if not cluster.secrets:
        raise CommandError("no clients are known: give --secret, or give --stack a stack that declares some")
    only_client = next(iter(cluster.secrets)) if len(cluster.secrets) == 1 else None
    name = arguments.client or only_client
    if name not in cluster.secrets:
        raise CommandError(f"--client must be one of: {', '.join(sorted(cluster.secrets))}")
    return _write(cluster.session, cluster.secrets[name], name, arguments)


def of_secret(session: boto3.Session, arguments: Namespace) -> int:
    """Runs `credentials --secret`, which needs no access to the stack or the vault."""
    if arguments.client or arguments.cluster:
        raise CommandError("--client and --cluster go with --stack: a secret belongs to one client")
    return _write(session, arguments.secret, None, arguments)


def _write(session: boto3.Session, arn: str, client: str | None, arguments: Namespace) -> int:
    folder = Folder(arguments.folder.resolve(), client)
    if arguments.watch:
        for poll, secret in enumerate(watch(session, arn, folder)):
            if poll == 0:
                _print_variables(secret, folder)
        return 0
    try:
        secret = fetch_secret(session, arn)
    except NotFilled as error:
        raise CommandError(str(error)) from None
    # Write plain files, not the symbolic links that --watch uses, because tools such as `kubectl create
    # secret --from-file` skip links.
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for field, name in folder.names.items():
        if field in secret:
            replace(folder.path / name, secret[field].encode())
        else:
            (folder.path / name).unlink(missing_ok=True)
    _print_variables(secret, folder)
    return 0


def _print_variables(secret: dict[str, str], folder: Folder) -> None:
    paths = {field: shlex.quote(str(folder.path / name)) for field, name in folder.names.items()}
    variables = {"ENDPOINTS": shlex.quote(secret["endpoint"])} if secret["endpoint"] else {}
    variables |= {"CACERT": paths["ca"], "CERT": paths["cert"], "KEY": paths["key"]}
    if secret.keys() >= {"username", "password"}:
        # Print a command that reads the password's file, to keep the password off the screen and out of logs.
        variables |= {"USER": shlex.quote(secret["username"]), "PASSWORD": f'"$(cat {paths["password"]})"'}
    elif os.environ.get("ETCDCTL_USER"):
        print(
            "Warning: etcdctl logs in as ETCDCTL_USER, not as this client: "
            "unset ETCDCTL_USER ETCDCTL_PASSWORD",
            file=sys.stderr,
        )
    for variable, value in variables.items():
        print(f"export ETCDCTL_{variable}={value}", flush=True)
