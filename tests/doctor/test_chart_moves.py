"""Doctor reports a change of an installed release's namespace, which the kubectl handler would refuse."""

import pytest

from platform_app.cli.commands.doctor.updates.chart_moves import CHART, check_chart_moves
from tests.doctor.changing import deployed, platform
from tests.doctor.checking import new_account, run

pytestmark = pytest.mark.xdist_group("doctor")


def check(aws, **changes):
    stack = platform("eks")["eks"]
    (chart,) = (each for each in stack.template.resources(CHART).values() if each["Release"] == "coredns")
    chart.update(changes)
    return run(check_chart_moves, aws, stacks=[stack])


def test_a_release_may_change_but_not_move():
    aws = deployed(platform("eks"))
    assert check(aws, Version="9.9.9") == []
    assert "Set eks.charts.coredns.namespace to kube-system." in check(aws, Namespace="dns").problems[0]


def test_a_release_that_is_not_installed_can_have_any_namespace():
    for aws in (new_account(), deployed(platform("eks"), "ROLLBACK_COMPLETE")):
        assert check(aws, Namespace="dns") == []


def test_a_denied_template_is_not_passed():
    (aws := deployed(platform("eks"))).deny("cloudformation.get_template")
    assert "GetTemplate" in check(aws).not_made[0]
