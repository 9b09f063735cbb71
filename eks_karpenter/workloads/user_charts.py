"""The Helm charts that the settings list."""

from collections.abc import Mapping
from itertools import pairwise

from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.cluster.helm import install_release
from eks_karpenter.settings import placeholders
from eks_karpenter.settings.addons import HelmRelease
from eks_karpenter.settings.charts import Chart
from eks_karpenter.workloads.service_role import ServiceRole


class UserCharts(Construct):
    """Installs the charts of `eks.charts` one at a time, in the order listed.

    Installing them in parallel could fail, because one chart's admission webhook rejects the other charts'
    objects until its pods are ready.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        charts: Mapping[str, HelmRelease],
        facts: Mapping[str, str],
    ) -> None:
        super().__init__(scope, id)
        self.releases = {name: self._install(cluster, name, chart, facts) for name, chart in charts.items()}
        for earlier, later in pairwise(self.releases.values()):
            later.node.add_dependency(earlier)

    def _install(
        self, cluster: eks.ICluster, name: str, settings: HelmRelease, facts: Mapping[str, str]
    ) -> eks.HelmChart:
        namespace = settings.namespace
        if settings.role:
            role = ServiceRole(
                self,
                f"Role-{name}",
                cluster=cluster,
                namespace=namespace,
                settings=settings.role,
                facts=facts,
            )
            facts = {**facts, "role_arn": role.arn}
        chart = Chart(
            name=settings.chart_name(name),
            repository=settings.repository,
            version=settings.version,
            namespace=namespace,
        )
        return install_release(self, cluster, name, chart, placeholders.to_json(settings.values, facts))
