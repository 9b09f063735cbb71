"""Finds the newest releases of the nodes' images, in the public SSM parameters that AWS keeps for them."""

from platform_app.cli.account import Account


def newest_alias(account: Account, kubernetes_version: str) -> str:
    """The AL2023 release that EKS recommends today, as an `ami_alias`. Errors from AWS are not caught."""
    folder = f"/aws/service/eks/optimized-ami/{kubernetes_version}/amazon-linux-2023/x86_64/standard"
    name = account.client("ssm").get_parameter(Name=f"{folder}/recommended/image_name")["Parameter"]["Value"]
    return f"al2023@{name.rpartition('-')[2]}"  # As in amazon-eks-node-al2023-x86_64-standard-1.36-v20260903.
