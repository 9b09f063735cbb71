"""Tests examples/teams.yaml with its application, extended with add-ons that depend on charts."""

import json
import re

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from eks_karpenter import EksPlatform, EksSettings, add_checks
from eks_karpenter.settings.manifests import read_manifests
from examples.eks_app import add_application
from platform_app.app import build
from platform_app.settings.loading import load
from tests.support.addons import OWN_POLICY, TEXT, addons
from tests.support.synth import assemble, example, new_app, only, resources
from tests.templates.eks.reading import EVERY_OPTION, changed_template, named, outlive, resolved, values
from tests.templates.eks.refusals import assert_refused

ENTRY, MANIFESTS = "AWS::EKS::AccessEntry", "Custom::EksManifests"
ROLE = "arn:aws:iam::111122223333:role/"
(DEMOTED,) = EVERY_OPTION["admin_role_arns"]
SSO = "AWSReservedSSO_Admin_0123456789abcdef"
CHART = {"repository": "https://charts.example.com", "version": "1.0.0"}
NOTES = {"text": json.dumps(TEXT), "where": "${platform.region} ${platform.cluster_name}"}


def access(role=ROLE + "A", policy="edit", namespaces=("a",)):
    return {"role_arn": role, "policy": policy, "namespaces": list(namespaces)}


@pytest.fixture(scope="module")
def assembly():
    settings = example("teams")
    eks = settings["eks"]
    eks["access"] += [
        access(ROLE + "TeamA", "edit", ["shared-*", "team-a"]),
        access(DEMOTED, "view", ["team-a", "*"]),
    ]
    eks["node_policy_arns"] += [OWN_POLICY, OWN_POLICY, "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"]
    eks["charts"] = {"first": CHART, "certificates": CHART | {"chart": "cert-manager"}, "last": CHART}
    eks["addons"] |= {"adot": {}, "vendor_agent": {"after_chart": "last"}}
    eks["coredns_values"] = eks["karpenter_values"] = {"podAnnotations": NOTES}
    app = new_app()
    add_application(build(app, load(settings)))
    return assemble(app)


@pytest.fixture(scope="module")
def template(assembly):
    return assembly.templates["eks"]


def entry_id(template, role):
    (id,) = (id for id, entry in resources(template, ENTRY).items() if entry["PrincipalArn"] == role)
    return id


def policies(template, role):
    return [
        (policy["PolicyArn"].removeprefix("arn:aws:eks::aws:cluster-access-policy/"), policy["AccessScope"])
        for policy in resolved(template, ENTRY)[entry_id(template, role)]["AccessPolicies"]
    ]


def test_a_role_gets_one_entry_with_each_policy_once(template):
    assert policies(template, ROLE + "TeamA") == [
        ("AmazonEKSEditPolicy", {"Type": "namespace", "Namespaces": ["shared-*", "team-a"]}),
        ("AmazonEKSViewPolicy", {"Type": "namespace", "Namespaces": ["team-b"]}),
    ]
    assert policies(template, ROLE + "TeamB") == [
        ("AmazonEKSAdminPolicy", {"Type": "namespace", "Namespaces": ["team-b"]})
    ]
    assert policies(template, DEMOTED) == [("AmazonEKSViewPolicy", {"Type": "cluster"})]


def test_a_role_that_stops_being_an_administrator_keeps_its_entry(template):
    assert entry_id(template, DEMOTED) == entry_id(changed_template(), DEMOTED)


def test_nodes_get_each_extra_policy_once(assembly, template):
    (profile,) = resolved(template, "AWS::IAM::InstanceProfile").values()
    attached = resolved(template, "AWS::IAM::Role")[profile["Roles"][0]]["ManagedPolicyArns"]
    assert attached[3:] == [OWN_POLICY, "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"]
    assert "eks.node_policy_arns asks" in (assembly.folder / "validation-report.json").read_text()


def test_manifests_come_after_everything_that_they_may_need(template):
    ((id, manifests),) = resolved(template, MANIFESTS).items()
    assert json.loads(manifests["Manifest"]) == read_manifests(example("teams")["eks"]["manifests"])
    needed = named(template, "last") | named(template, "NodePool") | named(template, "AWS::EKS::Addon")
    assert needed <= outlive(template, id)


def test_manifests_pass_the_checks_at_synth(tmp_path):
    node_class = "apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass"
    (tmp_path / "a.yaml").write_text(
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: Yg==}}\n"
        f"---\n{{{node_class}, metadata: {{name: default}}}}\n"
        f"---\n{{{node_class}, metadata: {{name: copied}}, spec: {{role: KarpenterNodeRole}}}}\n"
        f"---\n{{{node_class}, metadata: {{name: harmless}}}}"
    )
    app = new_app()
    add_checks(app)
    stack, settings = Stack(app, "eks"), EksSettings(manifests=[str(tmp_path / "a.yaml")])
    EksPlatform(stack, "Eks", name="a", vpc=ec2.Vpc(stack, "Vpc"), settings=settings)
    with pytest.raises(RuntimeError) as refusal:
        assemble(app)
    assert set(re.findall(r"eks\.manifests: (\w+ \w+ \w+ \S+)", str(refusal.value))) == {
        "Secret a has its",
        "EC2NodeClass default would overwrite",
        "EC2NodeClass copied sets `role`,",
    }


def test_an_add_on_that_needs_a_chart_goes_between_it_and_the_next(template):
    ids = {name: addon["id"] for name, addon in addons(template).items()}
    ids |= {name: next(iter(named(template, name))) for name in ("first", "certificates", "last")}
    order = ["eks-pod-identity-agent", "first", "certificates", "adot", "last", "vendor_agent"]
    for position, name in enumerate(order):
        assert [other for other in order if ids[other] in outlive(template, ids[name])] == order[:position]


def test_adot_waits_for_cert_manager_as_an_add_on_too():
    app = new_app()
    stack, settings = Stack(app, "eks"), EksSettings(addons={"adot": {}, "cert-manager": {}})
    platform = EksPlatform(stack, "Eks", name="a", vpc=ec2.Vpc(stack, "Vpc"), settings=settings)
    # Reading this property makes CDK add the Pod Identity agent, which these settings do not list.
    assert platform.cluster.eks_pod_identity_agent
    template = assemble(app).templates["eks"]
    assert addons(template)["cert-manager"]["id"] in outlive(template, addons(template)["adot"]["id"])
    assert "eks-pod-identity-agent" in addons(template)


def test_a_service_account_with_pod_identity_uses_the_listed_agent(assembly, template):
    agents = [
        id
        for id, addon in resources(template, "AWS::EKS::Addon").items()
        if addon["AddonName"] == "eks-pod-identity-agent"
    ]
    assert [id[:-8] for id in agents] == ["EksAddonsekspodidentityagent"], "deployed stacks have this id"
    association = only(assembly.templates["reports"], "AWS::EKS::PodIdentityAssociation")
    assert (association["Namespace"], association["ServiceAccount"]) == ("team-a", "reports")


@pytest.mark.parametrize("release", ["coredns", "karpenter"])
def test_the_platforms_own_charts_fill_placeholders_and_keep_other_text(template, release):
    given = values(template, release)["podAnnotations"]
    assert (given["text"], given["where"]) == (NOTES["text"], "us-east-1 teams")
    assert "{{resolve:" not in json.dumps(template)


def test_the_vpc_cni_gets_text_only_where_its_schema_wants_text(template):
    assert addons(template)["vpc-cni"]["ConfigurationValues"] == '{"enableNetworkPolicy":"true"}'
    others = {"eniConfig": {"create": True}, "livenessProbeTimeoutSeconds": 5}

    def configuration(on, number):
        return others | {
            "env": {"ENABLE_PREFIX_DELEGATION": on, "WARM_IP_TARGET": number},
            "init": {"env": {"DISABLE_TCP_EARLY_DEMUX": on}},
            "nodeAgent": {"enablePolicyEventLogs": on, "metricsBindAddr": number},
            "resources": {"limits": {"cpu": number}},
        }

    settings = EksSettings(
        addons={name: {"configuration": configuration(True, 2)} for name in ("vpc-cni", "a")}
    )
    assert settings.addons["vpc-cni"].configuration == configuration("true", "2")
    assert settings.addons["a"].configuration == configuration(True, 2)


def test_an_identity_center_role_with_its_path_is_accepted():
    roles = [f"{ROLE}aws-reserved/sso.amazonaws.com/{region}{SSO}" for region in ("", "eu-west-1/")]
    assert EksSettings(admin_role_arns=roles).admin_role_arns == roles


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        ({"admin_role_arns": [ROLE + SSO]}, "admin_role_arns.0", "/aws-reserved/sso.amazonaws.com/"),
        ({"access": [access(ROLE + SSO)]}, "access.0.role_arn", f"get-role --role-name {SSO}"),
        ({"access": [access(policy="write")]}, "access.0.policy", "view, edit, admin"),
        ({"access": [access(namespaces=[])]}, "access.0.namespaces", "at least 1"),
        ({"access": [access(namespaces=["Team_A"])]}, "access.0.namespaces.0", "such as team-*"),
        ({"access": [access()], "admin_role_arns": [ROLE + "A"]}, "", "from admin_role_arns or from access"),
        ({"node_policy_arns": ["AmazonSSMManagedInstanceCore"]}, "node_policy_arns.0", "arn:aws:iam::aws"),
        ({"node_policy_arns": [f"{OWN_POLICY}{n}" for n in range(8)]}, "node_policy_arns", "at most 7"),
        ({"addons": {"a": {"after_chart": "b"}}}, "", "addons.a.after_chart names b, which is not in"),
        ({"addons": {"vpc-cni": {"after_chart": "b"}}}, "addons", "remove vpc-cni.after_chart"),
        ({"coredns_values": {"podLabels": {"a": "${platform.vpc}"}}}, "coredns_values", "use vpc_id"),
        ({"karpenter_values": {"podLabels": {"a": "${platform.role_arn}"}}}, "karpenter_values", "remove"),
    ],
)
def test_a_wrong_value_is_refused_by_key_with_its_cure(settings, key, words):
    assert_refused(settings, key, words)
