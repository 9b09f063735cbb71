"""Tests the validation of the `eks` settings."""

import pytest

from eks_karpenter.settings.charts import merge
from eks_karpenter.settings.model import MAX_NODE_POOLS, EksSettings
from tests.templates.eks.refusals import assert_refused


def pool(**fields):
    return {"node_pools": {"a": fields}}


def chart(**fields):
    return {"charts": {"a": {"repository": "https://example.com/charts", "version": "1.0.0"} | fields}}


def role(**fields):
    return chart(values={"role": "${platform.role_arn}"}, role={"service_account": "a"} | fields)


def statement(**fields):
    return role(statements=[{"actions": ["s3:GetObject"], "resources": ["arn:aws:s3:::a/b"]} | fields])


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        ({"version": 1.3}, "version", "Kubernetes 1.30 is not supported"),
        ({"version": "1.34"}, "version", "use 1.35 or 1.36"),
        ({"version": "1.37"}, "version", "Karpenter 1.14.1"),
        ({"public_cidrs": ["0.0.0.0/0"]}, "public_cidrs", "name the ranges that need it"),
        ({"public_cidrs": ["10.1.0.0/16"]}, "public_cidrs", "move 10.1.0.0/16 to private_cidrs"),
        ({"private_cidrs": ["0.0.0.0/0"]}, "private_cidrs", "name the ranges that need it"),
        ({"service_cidr": "100.64.0.0/16"}, "service_cidr", "private range"),
        ({"service_cidr": "172.20.0.0/25"}, "service_cidr", "/12 to /24"),
        (
            {"admin_role_arns": ["arn:aws:sts::111122223333:assumed-role/A/me"]},
            "admin_role_arns.0",
            "IAM role",
        ),
        ({"node_pools": {"Big_Pool": {}}}, "node_pools.Big_Pool.[key]", "lower-case"),
        ({"node_pools": {f"p{n}": {} for n in range(MAX_NODE_POOLS + 1)}}, "node_pools", "200 at most"),
        (
            pool(capacity_types=["sp0t"]),
            "node_pools.a.capacity_types.0",
            "must be one of spot, on-demand",
        ),
        (pool(capacity_types=[]), "node_pools.a.capacity_types", "at least 1"),
        (pool(architectures=["x86_64"]), "node_pools.a.architectures.0", "amd64, arm64"),
        (pool(instance_categories=["m5"]), "node_pools.a.instance_categories.0", "must be one of a, c, d"),
        (pool(limits={"cpus": 4}), "node_pools.a.limits.cpus.[key]", "cpu, memory"),
        (pool(limits={"memory": "4GB"}), "node_pools.a.limits.memory", "400Gi"),
        (pool(labels={"gpu": True}), "node_pools.a.labels.gpu", "in quotes"),
        (pool(labels={"team": "a b"}), "node_pools.a.labels.team", "must be a value of up to 63"),
        (pool(labels={"karpenter.sh/nodepool": "x"}), "node_pools.a.labels", "remove karpenter.sh/nodepool"),
        (pool(taints=[{"key": "a"}, {"key": "a", "value": "b"}]), "node_pools.a.taints", "remove one"),
        (pool(disruption={"consolidate_after": 30}), "node_pools.a.disruption.consolidate_after", "30s"),
        (pool(disruption={"budget": "120%"}), "node_pools.a.disruption.budget", "percentage"),
        (pool(disk_gib=8), "node_pools.a.disk_gib", "20"),
        (pool(ami_alias="al2@latest"), "node_pools.a.ami_alias", "al2023@"),
        ({"fargate_profiles": {"karpenter": [{"namespace": "a"}]}}, "fargate_profiles", "rename karpenter"),
        ({"fargate_profiles": {"eks-jobs": [{"namespace": "a"}]}}, "fargate_profiles", "rename eks-jobs"),
        ({"fargate_profiles": {"a": [{"namespace": "a"}] * 6}}, "fargate_profiles.a", "at most 5"),
        ({"fargate_profiles": {"a": [{"namespace": "kube-*"}]}}, "fargate_profiles.a.0", "add labels"),
        ({"karpenter_values": {"replica": 1}}, "karpenter_values", "did you mean replicas?"),
        ({"karpenter_values": {"settings": {"aws": {}}}}, "karpenter_values", "no value settings.aws"),
        ({"karpenter_values": {"settings.isolatedVPC": True}}, "karpenter_values", "would ignore it"),
        (
            {"karpenter_values": {"serviceAccount": {"name": "x"}}},
            "karpenter_values",
            "remove serviceAccount",
        ),
        (
            {"karpenter_values": {"serviceAccount": {"annotations": None}}},
            "karpenter_values",
            "make serviceAccount.annotations a mapping",
        ),
        ({"coredns_values": {"service": {"clusterIP": "1.1.1.1"}}}, "coredns_values", "service.clusterIP"),
        ({"addons": {"coredns": {}}}, "addons", "eks.coredns_values"),
        ({"addons": {"a": {"version": "latest"}}}, "addons.a.version", "v1.2.3-eksbuild.1"),
        ({"addons": {"a": {"role": {}}}}, "addons", "add a.role.service_account"),
        ({"addons": {"vpc-cni": {"role": {"service_account": "aws-node"}}}}, "addons", "the nodes' role"),
        ({"addons": {"a": {"configuration": {"a": "${platform.role_arn}"}}}}, "addons", "EKS gives"),
        ({"charts": {"karpenter": chart()["charts"]["a"]}}, "charts", "rename karpenter"),
        (chart(version="^1.0.0"), "charts.a.version", "an exact version"),
        (chart(repository="https://me:secret@example.com"), "charts.a.repository", "no tag or password"),
        (
            chart(repository="oci://example.com/charts", chart="b"),
            "charts.a",
            "use oci://example.com/charts/b",
        ),
        (chart(values={"a": "${platform.vpc}"}), "charts.a.values", "use vpc_id"),
        (chart(values={"a": float("inf")}), "charts.a.values", "put it in quotes"),
        (chart(values={"a": '"' * 100_000}), "charts.a.values", "keep them under 400000"),
        (chart(values={"a": "${platform.role_arn}"}), "charts.a", "add a `role`"),
        (chart(role={"service_account": "a"}), "charts.a", "no pod would get its role"),
        (role(aws_policies={"ReadOnlyAccess": " "}), "charts.a.role.aws_policies.ReadOnlyAccess", "says why"),
        (role(aws_policies={f"P{n}": "Why." for n in range(9)}), "charts.a.role", "8 at most"),
        (role(policy_arns=["arn:aws:iam::aws:policy/A"]), "charts.a.role.policy_arns.0", "aws_policies"),
        (statement(resources=["*"]), "charts.a.role.statements.0", "add a `reason`"),
        (statement(actions=["s3:*"], reason="Why."), "charts.a.role.statements.0.actions.0", "not s3:*"),
        (
            statement(resources=["arn:aws:ec2:*:*:vpc/${platform.vpc_id}"], reason="Why."),
            "charts.a.role.statements.0",
            "remove the *",
        ),
        (statement(resources=["bucket"]), "charts.a.role.statements.0.resources.0", "an ARN"),
        (
            statement(resources=["{{resolve:ssm:a}}"]),
            "charts.a.role.statements.0.resources.0",
            "would replace",
        ),
        (statement(resources=["arn:aws:s3:::a/\u65e5"]), "charts.a.role", "Latin-1"),
        (statement(resources=["arn:aws:s3:::" + "a" * 6144]), "charts.a.role", "policy_arns"),
    ],
)
def test_a_wrong_value_is_refused_by_key_with_its_cure(settings, key, words):
    assert_refused(settings, key, words)


def test_numbers_from_yaml_and_text_from_the_command_line_are_both_understood():
    settings = EksSettings.model_validate(
        {
            "version": 1.35,
            "create_spot_role": "true",
            **pool(disk_gib="50", limits={"cpu": 8, "memory": "1Ti"}),
        }
    )
    assert (settings.version, settings.create_spot_role) == ("1.35", True)
    assert settings.node_pools["a"].disk_gib == 50
    assert settings.node_pools["a"].limits == {"cpu": "8", "memory": "1Ti"}


def test_values_that_the_chart_leaves_open_take_any_key():
    values = {"serviceAccount": {"annotations": {"example.com/a": "b"}}, "podLabels": {"any": "thing"}}
    assert EksSettings(karpenter_values=values).karpenter_values == values


def test_a_named_item_replaces_ours_of_that_name_and_keeps_the_rest():
    ours = {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], "args": ["x"]}
    theirs = {"env": [{"name": "B", "valueFrom": {}}], "args": ["y"]}
    assert merge(ours, theirs) == {
        "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {}}],
        "args": ["y"],
    }
