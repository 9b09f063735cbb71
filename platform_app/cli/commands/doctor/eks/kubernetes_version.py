"""Checks that EKS offers the cluster's Kubernetes version."""

from eks_karpenter.settings.charts import KUBERNETES_VERSIONS
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made


def check_kubernetes_version(deployment: Deployment) -> Results:
    account, version = deployment.account, deployment.settings.eks.version
    support = {
        offer["clusterVersion"]: offer.get("versionStatus")
        for offer in account.list_all("eks", "describe_cluster_versions", "clusterVersions")
        if offer.get("versionStatus") != "UNSUPPORTED"
    }
    usable = [candidate for candidate in KUBERNETES_VERSIONS if candidate in support]
    standard = [candidate for candidate in usable if support[candidate] == "STANDARD_SUPPORT"]
    if version not in support:
        try:
            with aws_errors_as_not_made():
                running = account.eks_cluster(deployment.settings.name).get("version")
            kind = Caution if running == version else Problem
        except NotMade as reason:
            yield reason
            # The cluster may already run this version, in which case the deployment can succeed.
            kind = Caution
        yield kind(f"EKS does not offer Kubernetes {version} in {account.region}.", _cure(standard or usable))
    elif support[version] == "EXTENDED_SUPPORT":
        yield Caution(
            f"Kubernetes {version} is in extended support, for which EKS charges more.", _cure(standard)
        )


def _cure(versions: list[str]) -> str:
    if versions:
        return f"Set eks.version to {' or '.join(versions)}."
    return "Upgrade etcd-eks-platform, and set eks.version to a version that EKS has in standard support."
