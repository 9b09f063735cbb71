"""Doctor checks that EKS offers `eks.version`."""

import pytest

from platform_app.cli.commands.doctor.eks.kubernetes_version import check_kubernetes_version
from tests.doctor.aws import Aws, Refusal
from tests.doctor.checking import run

pytestmark = pytest.mark.xdist_group("doctor")

STANDARD, EXTENDED = "STANDARD_SUPPORT", "EXTENDED_SUPPORT"


def check(support, running=None, refusal="ResourceNotFoundException"):
    aws = Aws()
    versions = [{"clusterVersion": version, "versionStatus": status} for version, status in support.items()]
    aws.answer("eks.describe_cluster_versions", {"clusterVersions": versions})
    cluster = {"cluster": {"version": running}} if running else Refusal(refusal)
    aws.answer("eks.describe_cluster", cluster)
    return run(check_kubernetes_version, aws, {"eks": {"version": "1.35"}})


def test_a_version_in_standard_support_passes():
    assert check({"1.36": STANDARD, "1.35": STANDARD}) == []


@pytest.mark.parametrize("listed", [{}, {"1.35": "UNSUPPORTED"}])
def test_a_version_that_is_not_offered_is_a_problem_whose_cure_the_settings_accept(listed):
    assert check({"1.99": STANDARD, "1.36": STANDARD} | listed).problems == [
        "EKS does not offer Kubernetes 1.35 in eu-west-1. Set eks.version to 1.36."
    ]


def test_a_version_that_the_cluster_already_runs_blocks_no_deployment():
    found = check({"1.36": STANDARD}, running="1.35")
    assert len(found.cautions) == 1 and not found.problems
    assert check({"1.36": STANDARD}, running="1.34").problems


@pytest.mark.parametrize(("newer", "cure"), [(STANDARD, "to 1.36."), (EXTENDED, "Upgrade etcd-eks-platform")])
def test_extended_support_is_a_caution(newer, cure):
    found = check({"1.36": newer, "1.35": EXTENDED})
    (caution,) = found.cautions
    assert "extended support" in caution and cure in caution and not found.problems


def test_a_denied_cluster_does_not_hide_that_the_version_is_not_offered():
    found = check({"1.36": STANDARD}, refusal="AccessDenied")
    assert (len(found.not_made), len(found.cautions), found.problems) == (1, 1, [])


def test_the_check_is_not_made_if_the_versions_may_not_be_listed():
    (reason,) = run(check_kubernetes_version, Aws()).not_made
    assert "DescribeClusterVersions" in reason
