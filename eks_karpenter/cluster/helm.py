"""Installs a pinned chart."""

from collections.abc import Mapping
from typing import Any, cast

from aws_cdk import CfnResource, Duration
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.charts import Chart


def install(
    scope: Construct, cluster: eks.ICluster, chart: Chart, values: dict[str, Any], facts: Mapping[str, str]
) -> eks.HelmChart:
    """A release named after its chart. A reference reaches `values` only as a placeholder in `facts`."""
    return install_release(scope, cluster, chart.name, chart, placeholders.to_json(values, facts))


def install_release(
    scope: Construct, cluster: eks.ICluster, name: str, chart: Chart, values_json: str
) -> eks.HelmChart:
    """A release that counts as created only when its pods are ready, and as deleted when they are gone."""
    release = eks.HelmChart(
        scope,
        name,
        cluster=cluster,
        chart=chart.name,
        release=name,
        repository=chart.repository,
        version=chart.version,
        namespace=chart.namespace,
        wait=True,
        timeout=Duration.minutes(13),  # The rest of Lambda's 15 is for undoing a failure.
    )
    resource = cast(CfnResource, release.node.find_child("Resource").node.default_child)
    # Given as `values`, a null (how Helm removes a default) would be lost on the way from Python.
    resource.add_property_override("Values", values_json)
    resource.add_property_override("Owned", True)  # See handler_layer/python/releases.
    return release
