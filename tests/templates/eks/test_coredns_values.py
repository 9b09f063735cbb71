"""Tests that synth refuses `coredns_values` that would stop CoreDNS from starting or answering."""

import pytest
from pydantic import ValidationError

from eks_karpenter.cluster.coredns import coredns_values
from eks_karpenter.settings import EksSettings


def server(*plugins):
    return {"zones": [{"zone": "."}], "port": 53, "plugins": [{"name": name} for name in plugins]}


@pytest.mark.parametrize("servers", [[server("forward")], [], None, "text", [{"plugins": 1}]])
def test_servers_that_would_end_cluster_dns_are_refused(servers):
    with pytest.raises(ValidationError, match="lacks the plugins kubernetes, health, ready: copy"):
        EksSettings(coredns_values={"servers": servers})


def test_a_probe_that_is_turned_off_needs_no_plugin():
    values = {"servers": [server("forward"), server("kubernetes", "health")]}
    with pytest.raises(ValidationError, match="lacks the plugins ready:"):
        EksSettings(coredns_values=values)
    EksSettings(coredns_values=values | {"readinessProbe": {"enabled": False}})


@pytest.mark.parametrize("side", ["requests", "limits"])
def test_a_request_and_its_limit_stay_equal_when_one_is_set(side):
    settings = EksSettings(coredns_values={"resources": {side: {"memory": "512Mi"}}})
    size = {"cpu": "250m", "memory": "512Mi"}
    assert coredns_values(settings)["resources"] == {"requests": size, "limits": size}
