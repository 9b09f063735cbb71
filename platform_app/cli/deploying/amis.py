"""Finds releases of the EKS node images (AMIs) in the public SSM parameters that AWS publishes."""

from platform_app.cli.deploying.account import Account

AL2023 = "al2023"
BOTTLEROCKET = "bottlerocket"
_MACHINES = {"amd64": "x86_64", "arm64": "arm64"}


def newest_alias(account: Account, kubernetes_version: str, family: str = AL2023) -> str:
    """Returns the release that AWS recommends today, as an `ami_alias`. Raises boto3's errors."""
    folder = _folder(f"{family}@latest", kubernetes_version, "amd64", "standard")
    leaf = "image_name" if family == AL2023 else "image_version"
    value = account.client("ssm").get_parameter(Name=f"{folder}/{leaf}")["Parameter"]["Value"]
    if family == AL2023:
        # The release ends the image's name, as in amazon-eks-node-al2023-x86_64-standard-1.36-v20260903.
        return f"{family}@{value.split('-')[-1]}"
    # Bottlerocket's value is the release followed by a commit hash, as in 1.65.0-d93bb1b1.
    return f"{family}@v{value.split('-')[0]}"


def image_parameter(alias: str, kubernetes_version: str, architecture: str, variant: str) -> str:
    """Returns the name of the SSM parameter from which Karpenter reads the AMI id for an alias.

    `variant` is "standard", "nvidia" or "neuron".
    """
    return f"{_folder(alias, kubernetes_version, architecture, variant)}/image_id"


def _folder(alias: str, kubernetes_version: str, architecture: str, variant: str) -> str:
    family, _, release = alias.partition("@")
    machine = _MACHINES[architecture]
    if family == BOTTLEROCKET:
        flavor = f"{kubernetes_version}-nvidia" if variant == "nvidia" else kubernetes_version
        return f"/aws/service/bottlerocket/aws-k8s-{flavor}/{machine}/{release.removeprefix('v')}"
    pinned = f"amazon-eks-node-al2023-{machine}-{variant}-{kubernetes_version}-{release}"
    name = "recommended" if release == "latest" else pinned
    return f"/aws/service/eks/optimized-ami/{kubernetes_version}/amazon-linux-2023/{machine}/{variant}/{name}"
