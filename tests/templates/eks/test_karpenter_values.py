"""Tests that synth accepts only the `karpenter_values` that Karpenter's controller can use."""

import pytest
from pydantic import ValidationError

from eks_karpenter.settings import EksSettings
from tests.templates.eks.pools import POOLS
from tests.templates.eks.refusals import assert_refused


def settings(**values):
    return {"settings": values}


def env(*items):
    return {"controller": {"env": [{"name": name, "value": value} for name, value in items]}}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"logLevel": "warn"}, "logLevel must be debug, info or error"),
        ({"logOutputPaths": ["/var/log/karpenter"]}, "read-only"),
        ({"podDisruptionBudget": {"minAvailable": 1}}, "no value podDisruptionBudget.minAvailable"),
        ({"controller": None}, "make controller a mapping"),
        (
            {"controller": {"securityContext": {"runAsUser": 1}}},
            "no value controller.securityContext.runAsUser",
        ),
        ({"controller": {"image": {"tag": "1.14.0"}}}, "set controller.image.digest too"),
        ({"controller": {"metrics": {"port": 8081}}}, "a port each"),
        ({"controller": {"metrics": {"port": None}}}, "a port each"),
        ({"controller": {"env": {"A": "b"}}}, "controller.env must be a list"),
        (env(("FEATURE_GATES", "NodeRepair=true")), "the chart sets it from settings.featureGates"),
        (env(("LOG_LEVEL", "debug")), "the chart sets it from logLevel"),
        (env(("A", "b"), ("A", "c")), "only once"),
        (env(("KUBE_CLIENT_QPS", 300)), "in quotes"),
        (settings(awsFeatureGates={}), "no value settings.awsFeatureGates"),
        (settings(featureGates={"SpotToSpotConsolidation": True}), "did you mean spotToSpotConsolidation?"),
        (settings(featureGates="NodeRepair=true"), "make settings.featureGates a mapping"),
        (settings(featureGates={"nodeRepair": None}), "nodeRepair must be true or false"),
        (settings(isolatedVPC="enabled"), "true or false"),
        (settings(preferencePolicy="ignore"), "Respect or Ignore"),
        (settings(batchMaxDuration=30), "a duration such as 30s"),
        (settings(amiRefreshInterval="59s"), "at least 1m"),
        (settings(reservedENIs=-1), "a number of network interfaces"),
        (settings(clusterEndpoint="example.com"), "https://"),
        (settings(vmMemoryOverheadPercent=7.5), "a fraction"),
        (settings(vmMemoryOverheadPercent=0), 'as "0", in quotes'),
        (settings(ignoreDRARequests=False), 'as "false", in quotes'),
    ],
)
def test_a_value_that_would_be_ignored_or_stop_the_controller_is_refused_with_its_cure(values, words):
    assert_refused({"karpenter_values": values}, "karpenter_values", words)


@pytest.mark.parametrize(
    "values",
    [
        {"logLevel": None, "logOutputPaths": ["stderr"]},
        {"controller": {"image": {"tag": "1.14.0", "digest": None}, "metrics": {"port": 9090}}},
        {"controller": {"image": {"repository": "registry.example.com/karpenter"}}},
        env(("KUBE_CLIENT_QPS", "300")),
        settings(ignoreDRARequests="false", vmMemoryOverheadPercent=0.05, reservedENIs=1, isolatedVPC=False),
        settings(amiRefreshInterval="90s", subnetRefreshInterval="1h30m", batchIdleDuration="500ms"),
    ],
)
def test_the_cures_and_ordinary_values_are_accepted(values):
    assert EksSettings(karpenter_values=values).karpenter_values == values


@pytest.mark.parametrize(("pool", "gate"), [("fixed", "staticCapacity"), ("training", "reservedCapacity")])
def test_a_feature_gate_cannot_be_turned_off_while_a_pool_needs_it(pool, gate):
    values = settings(featureGates={gate: False})
    EksSettings(karpenter_values=values)
    with pytest.raises(ValidationError, match=f"{gate}: the pool {pool} needs it on"):
        EksSettings(karpenter_values=values, node_pools={pool: POOLS[pool]})
