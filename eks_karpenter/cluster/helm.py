"""Installs Helm charts at pinned versions."""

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
    """Installs a release that is named after its chart.

    To pass a CDK token to the chart, put the token in `facts`, and its `${platform.<key>}` placeholder in
    `values`. A token that is written directly in `values` is treated as plain text.
    """
    return install_release(scope, cluster, chart.name, chart, placeholders.to_json(values, facts))


def install_release(
    scope: Construct, cluster: eks.ICluster, name: str, chart: Chart, values_json: str
) -> eks.HelmChart:
    """Installs a release. Creation waits until its pods are ready, and deletion until they are gone."""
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
        # The handler needs the rest of Lambda's 15 minutes to undo a failed installation or upgrade.
        timeout=Duration.minutes(13),
    )
    resource = cast(CfnResource, release.node.find_child("Resource").node.default_child)
    # Set the values as JSON text. CDK's `values` argument drops None on the way from Python to JavaScript,
    # and Helm needs a null to remove one of the chart's defaults.
    resource.add_property_override("Values", values_json)
    # `Owned` sends the chart to the platform's handler in handler_layer/python/releases, instead of CDK's.
    resource.add_property_override("Owned", True)
    return release
