"""Doctor checks the add-ons' names, versions and configurations.

The schemas in these tests use the same JSON Schema drafts and structure as the schemas that EKS publishes.
"""

import copy
import json
import subprocess
import sys
import urllib.request

import pytest

from platform_app.cli.commands.doctor.eks.addons import check_addons, check_addons_are_not_installed
from tests.doctor.aws import ACCOUNT, Refusal
from tests.doctor.checking import deploy, new_account, run, synthesized

pytestmark = pytest.mark.xdist_group("doctor")

NEWEST, DEFAULT, OLDEST, WITHDRAWN = (f"v1.{minor}.0-eksbuild.1" for minor in (4, 3, 2, 1))


def closed(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


SWITCH = {"type": "string", "format": "boolean"}
CNI = {
    "$schema": "http://json-schema.org/draft-06/schema#",
    "$ref": "#/definitions/Top",
    "definitions": {
        "Top": closed(enableNetworkPolicy=SWITCH, env={"$ref": "#/definitions/Env"}),
        "Env": closed(ENABLE_PREFIX_DELEGATION=SWITCH),
    },
}
METRICS = {
    "$schema": "https://json-schema.org/draft/2019-09/schema",
    "$defs": {"toleration": closed(key={"type": "string"}, effect={"enum": ["NoSchedule"]})},
    **closed(
        replicas={"type": ["integer", "null"], "minimum": 1},
        tolerations={"type": "array", "items": {"$ref": "#/$defs/toleration"}},
        probe={"anyOf": [{"type": "null"}, closed(seconds={"type": "integer"})]},
        labels=closed() | {"patternProperties": {"^team-": {"type": "string"}}},
    ),
}


def offer(name, default=DEFAULT):
    versions = [
        {
            "addonVersion": each,
            "compatibilities": [{"clusterVersion": "1.36", "defaultVersion": each == default}],
        }
        for each in (NEWEST, DEFAULT, OLDEST)
    ]
    return {"addonName": name, "addonVersions": versions}


def offering(*offers, schemas=None, running=None):
    """Returns a fake account in which EKS offers these add-ons.

    `schemas` maps versions of metrics-server to their schemas. `running` maps the names of installed add-ons
    to their descriptions.
    """
    offers = offers or [offer(name) for name in ("vpc-cni", "kube-proxy", "metrics-server")]

    def describe_addon(clusterName, addonName):
        if clusterName != "platform" or addonName not in (running or {}):
            raise Refusal("ResourceNotFoundException")
        return {"addon": running[addonName]}

    def describe_configuration(addonName, addonVersion):
        schema = CNI if addonName == "vpc-cni" else (schemas or {}).get(addonVersion, METRICS)
        return {"configurationSchema": schema if isinstance(schema, str) else json.dumps(schema)}

    aws = new_account()
    aws.answer(
        "eks.describe_addon_versions",
        lambda kubernetesVersion: {"addons": list(offers) if kubernetesVersion == "1.36" else []},
    )
    aws.answer("eks.describe_addon", describe_addon)
    aws.answer("eks.describe_addon_configuration", describe_configuration)
    return aws


def check(aws, addons):
    return run(check_addons, aws, {"eks": {"addons": addons}})


def metrics(version=None, **configuration):
    return {"metrics-server": {"version": version, "configuration": configuration}}


def runs(version, **description):
    return {"metrics-server": {"addonVersion": version, **description}}


def test_add_ons_that_eks_offers_pass():
    addons = metrics(OLDEST, replicas=None, tolerations=[{"key": "a"}], labels={"team-a": "b"})
    assert check(offering(), addons) == []


def test_the_built_in_add_ons_are_checked_though_they_are_not_listed():
    assert check(offering(), {}) == []
    (problem,) = check(offering(offer("vpc-cni")), {}).problems
    assert "no add-on kube-proxy" in problem and "eks.version" in problem


@pytest.mark.parametrize(
    ("name", "cure"),
    [("metric-server", "rename it to metrics-server."), ("falcon", "--kubernetes-version 1.36")],
)
def test_an_unknown_name_is_a_problem_with_the_close_name_or_the_command_that_lists_all(name, cure):
    (problem,) = check(offering(), {name: {}}).problems
    assert f"eks.addons.{name}" in problem and cure in problem


@pytest.mark.parametrize("running", [None, runs(OLDEST)])
def test_a_version_that_is_not_offered_is_a_problem_that_lists_those_that_are(running):
    (problem,) = check(offering(running=running), metrics(WITHDRAWN)).problems
    assert "eks.addons.metrics-server.version" in problem
    assert problem.endswith(f"{DEFAULT} (the default), {NEWEST}, {OLDEST}.")


@pytest.mark.parametrize("pinned", [None, WITHDRAWN])
def test_a_running_version_that_is_no_longer_offered_is_only_a_caution(pinned):
    found = check(offering(running=runs(WITHDRAWN)), metrics(pinned))
    (caution,) = found.cautions
    assert f"The cluster runs metrics-server {WITHDRAWN}" in caution and len(found) == 1


def test_a_running_add_on_that_is_no_longer_offered_is_only_a_caution():
    aws = offering(offer("vpc-cni"), offer("kube-proxy"), running=runs(WITHDRAWN))
    found = check(aws, metrics())
    assert len(found.cautions) == len(found) == 1


@pytest.mark.parametrize(
    ("pinned", "running", "deployed"),
    [(None, None, DEFAULT), (None, runs(OLDEST), OLDEST), (NEWEST, runs(OLDEST), NEWEST)],
)
def test_the_schema_is_that_of_the_version_that_would_be_deployed(pinned, running, deployed):
    aws = offering(schemas={deployed: closed()}, running=running)
    (problem,) = check(aws, metrics(pinned, replicas=2)).problems
    assert f"{deployed} has no setting eks.addons.metrics-server.configuration.replicas." in problem


@pytest.mark.parametrize(
    ("configuration", "words"),
    [
        ({"replica": 2}, "configuration.replica. Remove it, or rename it to replicas."),
        ({"zone": 2}, "configuration.zone. Remove it, or choose from labels, probe, replicas, tolerations."),
        ({"replicas": "2"}, "configuration.replicas. Make it a whole number or null."),
        ({"replicas": 0}, "configuration.replicas: 0 is less than the minimum of 1."),
        ({"tolerations": [{}, {"key": 5}]}, "configuration.tolerations[1].key. Make it text in quotes."),
        ({"tolerations": [{"effect": "No"}]}, "tolerations[0].effect: 'No' is not one of ['NoSchedule']."),
        ({"probe": {"seconds": "5"}}, "configuration.probe.seconds. Make it a whole number."),
        ({"labels": {"team-a": "b", "other": "c"}}, "configuration.labels.other. Remove it."),
    ],
)
def test_a_value_that_the_schema_refuses_is_named_by_its_path(configuration, words):
    (problem,) = check(offering(), metrics(**configuration)).problems
    assert words in problem


def test_an_empty_configuration_must_hold_what_the_schema_requires():
    (problem,) = check(offering(schemas={DEFAULT: {"required": ["licence"]}}), metrics()).problems
    assert "'licence' is a required property" in problem


def test_the_cnis_switches_are_checked_as_the_text_that_is_deployed():
    def configured(**env):
        return {"vpc-cni": {"configuration": {"enableNetworkPolicy": True, "env": env}}}

    assert check(offering(), configured(ENABLE_PREFIX_DELEGATION=True)) == []
    (problem,) = check(offering(), configured(enable_prefix_delegation=True)).problems
    assert "rename it to ENABLE_PREFIX_DELEGATION." in problem


def test_placeholders_are_filled_before_the_values_are_checked():
    schema = closed(arn={"const": f"aws:eu-west-1:{ACCOUNT}:platform"}, vpc={"pattern": "^vpc-[0-9a-f]+$"})
    arn = "${platform.partition}:${platform.region}:${platform.account}:${platform.cluster_name}"
    aws = offering(schemas={DEFAULT: schema})
    assert check(aws, metrics(arn=arn, vpc="${platform.vpc_id}")) == []
    assert check(aws, metrics(vpc="${platform.region}")).problems


def test_values_that_eks_has_already_accepted_pass():
    aws = offering(running=runs(DEFAULT, configurationValues='{"replicas":0}'))
    assert check(aws, metrics(replicas=0)) == []
    assert check(aws, metrics(NEWEST, replicas=0)).problems


def test_a_remote_reference_is_never_fetched(monkeypatch):
    fetched = []
    monkeypatch.setattr(urllib.request, "urlopen", fetched.append)
    aws = offering(schemas={DEFAULT: closed(replicas={"$ref": "https://schemas.invalid/count.json"})})
    (reason,) = check(aws, metrics(replicas=2)).not_made
    assert "schemas.invalid" in reason and not fetched


@pytest.mark.parametrize("schema", ["No configuration support", closed(name={"pattern": r"^\p{L}+$"})])
def test_a_schema_that_cannot_be_used_matters_only_if_there_are_values(schema):
    aws = offering(schemas={DEFAULT: schema})
    assert check(aws, metrics()) == []
    found = check(aws, metrics(name="a"))
    assert len(found.not_made) == len(found) == 1


def test_a_marketplace_add_on_is_a_caution_until_it_is_installed():
    sold = offer("metrics-server") | {"marketplaceInformation": {"productUrl": "https://example.com/p"}}
    offers = offer("vpc-cni"), offer("kube-proxy"), sold
    (caution,) = check(offering(*offers), metrics()).cautions
    assert "https://example.com/p" in caution
    assert check(offering(*offers, running=runs(DEFAULT)), metrics()) == []


def test_an_add_on_without_a_default_version_is_not_checked_until_it_is_pinned():
    aws = offering(offer("vpc-cni"), offer("kube-proxy"), offer("metrics-server", default=None))
    (reason,) = check(aws, metrics()).not_made
    assert "eks.addons.metrics-server.version" in reason
    assert check(aws, metrics(NEWEST)) == []


def test_nothing_is_blamed_on_the_add_ons_if_eks_lists_none():
    found = run(check_addons, offering(), {"eks": {"version": "1.35"}})
    assert len(found.not_made) == len(found) == 1


@pytest.mark.parametrize(
    ("call", "problems", "cautions"),
    [("describe_addon_versions", 0, 0), ("describe_addon", 0, 1), ("describe_addon_configuration", 1, 0)],
)
def test_a_denied_call_is_not_made_and_hides_only_what_needs_it(call, problems, cautions):
    aws = offering()
    aws.deny(f"eks.{call}")
    found = check(aws, metrics(replicas=2) | {"falcon": {}})
    assert (len(found.not_made), len(found.problems), len(found.cautions)) == (1, problems, cautions)


def test_an_add_on_that_the_stack_would_create_must_not_be_installed():
    before = synthesized()
    after = copy.deepcopy(before)
    resources = next(each for each in after if each.name == "platform-eks").template["Resources"]
    resources["New"] = {"Type": "AWS::EKS::Addon", "Properties": {"AddonName": "metrics-server"}}
    built_in = {name: {"addonVersion": DEFAULT} for name in ("vpc-cni", "kube-proxy")}
    clean, by_hand = offering(running=built_in), offering(running=built_in | runs(DEFAULT))
    for aws in (clean, by_hand):
        assert run(check_addons_are_not_installed, aws, stacks=after) == []
        deploy(aws, before)
    assert run(check_addons_are_not_installed, clean, stacks=after) == []
    (problem,) = run(check_addons_are_not_installed, by_hand, stacks=after).problems
    assert "--addon-name metrics-server --preserve --region eu-west-1" in problem
    by_hand.deny("eks.describe_addon")
    assert run(check_addons_are_not_installed, by_hand, stacks=after).not_made


def test_loading_the_checks_imports_neither_jsonschema_nor_cdk():
    checks = "from platform_app.cli.commands.doctor.eks import addons, kubernetes_version, node_images"
    script = f"import sys; {checks}; print(*{{'jsonschema', 'jsii'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
