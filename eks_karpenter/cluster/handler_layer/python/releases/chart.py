"""Downloads a chart's archive, and makes a copy of it that renders only its CRDs."""

import io
import re
import tarfile
from pathlib import Path

from .shell import Shell

PRIVATE_ECR = re.compile(r"\d+\.dkr\.ecr\.(?P<region>[-a-z0-9]+)\.[-.a-z0-9]+")
CHART_ROOT = r"[^/]+(/charts/[^/]+)*"
"""A pattern for the folder of a chart, or of one of its subcharts, inside a chart archive."""


def pull(shell: Shell, *, repository: str, name: str, version: str, partition: str) -> Path:
    if repository.startswith("oci://"):
        registry = repository.removeprefix("oci://").split("/")[0]
        _log_in_if_ecr(shell, registry, partition)
        source = [repository]
    else:
        source = [name, f"--repo={repository}"]
    folder = shell.folder / "chart"
    folder.mkdir()
    shell.run("helm", "pull", *source, f"--version={version}", f"--destination={folder}")
    (archive,) = folder.iterdir()
    return archive


def _log_in_if_ecr(shell: Shell, registry: str, partition: str) -> None:
    if private := PRIVATE_ECR.fullmatch(registry):
        service, region = "ecr", private["region"]
    elif registry == "public.ecr.aws" and partition == "aws":
        service, region = "ecr-public", "us-east-1"  # ECR Public issues passwords only in us-east-1.
    else:
        return
    password = shell.run("aws", service, "get-login-password", f"--region={region}")
    shell.run("helm", "registry", "login", registry, "--username=AWS", "--password-stdin", stdin=password)


def without_templates(archive: bytes) -> bytes:
    """Returns a copy of a chart archive without the templates of the chart and its subcharts.

    Rendering the copy yields only the CRDs. Unlike `helm show crds`, rendering leaves out the CRDs of
    disabled subcharts.
    """
    result = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(archive)) as source,
        tarfile.open(fileobj=result, mode="w:gz") as copy,
    ):
        for member in source:
            file = source.extractfile(member)
            if not file or re.match(rf"{CHART_ROOT}/templates/", member.name):
                continue
            content = file.read()
            if re.fullmatch(rf"{CHART_ROOT}/charts/[^/]+\.tgz", member.name):
                content = without_templates(content)
            member.size = len(content)
            copy.addfile(member, io.BytesIO(content))
    return result.getvalue()
