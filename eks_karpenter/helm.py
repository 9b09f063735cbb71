"""Installs one of the pinned charts."""

import json
from typing import Any, cast

from aws_cdk import CfnResource, Duration
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.charts import Chart


def install(scope: Construct, cluster: eks.ICluster, chart: Chart, values: dict[str, Any]) -> eks.HelmChart:
    """A release that counts as created only when its pods are ready, and as deleted when they are gone."""
    release = eks.HelmChart(
        scope,
        chart.name,
        cluster=cluster,
        chart=chart.name,
        release=chart.name,
        repository=chart.repository,
        version=chart.version,
        namespace=chart.namespace,
        wait=True,
        timeout=Duration.minutes(13),  # Below Lambda's 15, so that Helm's error gets reported.
    )
    # Given as `values`, a null (how Helm removes a default) would be lost on the way from Python.
    resource = cast(CfnResource, release.node.find_child("Resource").node.default_child)
    resource.add_property_override("Values", json.dumps(values))
    return release
