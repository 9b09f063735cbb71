"""Checks that EKS offers the cluster's Kubernetes version."""

from eks_karpenter.settings.charts import KUBERNETES_VERSIONS
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.cli.deploying.asking import NotMade, asking_aws


def check_kubernetes_version(deployment: Deployment) -> Results:
    account, version = deployment.account, deployment.settings.eks.version
    support = {
        each["clusterVersion"]: each.get("versionStatus")
        for each in account.listed("eks", "describe_cluster_versions", "clusterVersions")
        if each.get("versionStatus") != "UNSUPPORTED"
    }
    usable = [each for each in KUBERNETES_VERSIONS if each in support]
    standard = [each for each in usable if support[each] == "STANDARD_SUPPORT"]
    if version not in support:
        try:
            with asking_aws():
                running = account.eks_cluster(deployment.settings.name).get("version")
            kind = Caution if running == version else Problem
        except NotMade as reason:
            yield reason
            kind = Caution  # A cluster that already runs this version can still be deployed.
        yield kind(f"EKS does not offer Kubernetes {version} in {account.region}.", _cure(standard or usable))
    elif support[version] == "EXTENDED_SUPPORT":
        yield Caution(
            f"Kubernetes {version} is in extended support, for which EKS charges more.", _cure(standard)
        )


def _cure(versions: list[str]) -> str:
    if versions:
        return f"Set eks.version to {' or '.join(versions)}."
    return "Upgrade etcd-eks-platform, and set eks.version to a version that EKS has in standard support."
