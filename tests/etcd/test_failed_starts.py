"""Tests that a deployment which cannot work fails soon, and that its tasks log the cause."""

import pytest

from tests.support.tools import tool

pytestmark = pytest.mark.drill
SOON = {"AGENT_START_SECONDS": "4"}


def causes(bed):
    """Waits for the circuit breaker to trip, and returns the cause that each failed task logged."""
    bed.scheduler.launching = True
    bed.until(lambda: bed.scheduler.failed_deployments, "the circuit breaker")
    failed = [task for task in bed.scheduler.tasks.values() if task.status]
    assert len(failed) >= 3
    return [task.lines("giving up")[0]["cause"] for task in failed]


@pytest.mark.parametrize("service", ["kms", "s3"])
def test_a_first_deployment_whose_role_is_denied_fails_and_leaves_the_vault_empty(new_bed, service):
    bed = new_bed(environment=SOON)
    bed.gateway.faults[service] = "denying"
    assert all(each.startswith("getting certificates") and "AccessDenied" in each for each in causes(bed))
    assert not list(bed.vault.keys(""))


def test_members_that_cannot_reach_each_other_give_up(new_bed):
    bed = new_bed(environment=SOON)
    bed.need_vpc()
    first = bed.scheduler.launch()
    bed.network.cut_off(first.address)
    bed.until(lambda: first.healthy, "the first member")
    assert set(causes(bed)) == {f"no leader to join, and {first.address} may still be running etcd"}
    assert first.wanted


def test_an_etcd_that_refuses_a_flag_is_named_and_its_deployment_rolled_back(new_bed, tmp_path):
    (tmp_path / "etcd").write_text('#!/bin/sh\n[ "$1" = --version ] || set -- --novel\nexec "$0.real" "$@"\n')
    (tmp_path / "etcd.real").symlink_to(tool("etcd"))
    bed = new_bed(members=1, environment={"AGENT_START_SECONDS": "2"}).start()
    tasks = bed.tasks
    bed.begin_deployment(etcd_bin=tmp_path)
    assert set(causes(bed)) == {"etcd keeps exiting"}
    assert "flag provided but not defined: -novel" in {line["msg"] for line in bed.lines("etcd")}
    bed.verify()
    assert bed.tasks == tasks
