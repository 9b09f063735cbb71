"""Tests the template of the Fargate etcd stack."""

import json
import re

import pytest

from etcd_agent.runtime.names import HEALTH_COMMAND, METRIC_NAMESPACE, VOLUME, MemberMetric, Metric
from tests.support.etcd_stack import allowed, container, environment, named, stack
from tests.support.synth import ETCD_ONLY, example, only, resources, synthesize, warnings
from tests.support.tools import ROOT

LARGEST = {"cpu": 16384, "memory_mib": 122880, "members": 5, "architecture": "arm64", "version": "3.7.1"}


@pytest.mark.parametrize("etcd", [{"members": 1, "spot": True}, {}, LARGEST])
def test_a_deployment_has_exactly_one_spare_task_and_can_roll_back(etcd):
    service = only(stack(**etcd), "AWS::ECS::Service")
    limits, members = service["DeploymentConfiguration"], service["DesiredCount"]
    assert members == etcd.get("members", 3)
    assert environment(stack(**etcd))["AGENT_MEMBERS"] == str(members)
    assert members * limits["MaximumPercent"] // 100 == members + 1
    assert limits["MinimumHealthyPercent"] == 100
    assert limits["DeploymentCircuitBreaker"] == {"Enable": True, "Rollback": True}


def test_spot_is_opt_in():
    for template, provider in ((stack(), "FARGATE"), (stack(members=1, spot=True), "FARGATE_SPOT")):
        strategy = only(template, "AWS::ECS::Service")["CapacityProviderStrategy"]
        assert [entry["CapacityProvider"] for entry in strategy] == [provider]


def test_members_run_in_the_three_private_subnets():
    network = only(stack(), "AWS::ECS::Service")["NetworkConfiguration"]["AwsvpcConfiguration"]
    assert network["AssignPublicIp"] == "DISABLED"
    assert ["private" in subnet["Fn::ImportValue"] for subnet in network["Subnets"]] == [True] * 3


def test_the_container_is_locked_down_and_gets_time_to_leave():
    etcd = container(stack())
    assert (etcd["User"], etcd["ReadonlyRootFilesystem"], etcd["StopTimeout"]) == ("823:823", True, 120)
    assert etcd["LinuxParameters"]["Capabilities"] == {"Drop": ["ALL"]}
    assert etcd["HealthCheck"]["Command"] == ["CMD", *HEALTH_COMMAND]
    assert [mount["ContainerPath"] for mount in etcd["MountPoints"]] == [VOLUME]


@pytest.mark.parametrize(("etcd", "quota_gib"), [({}, 0.5), (LARGEST, 8)])
def test_the_quota_follows_memory_and_the_disk_holds_four_of_it(etcd, quota_gib):
    template = stack(**etcd)
    assert int(environment(template)["AGENT_QUOTA_BYTES"]) == quota_gib * 2**30
    disk = only(template, "AWS::ECS::TaskDefinition").get("EphemeralStorage", {"SizeInGiB": 20})
    assert disk["SizeInGiB"] > 4 * quota_gib


def test_the_image_is_built_for_the_chosen_version_and_architecture():
    assembly = synthesize(ETCD_ONLY | {"etcd": LARGEST})
    (image,) = json.loads((assembly.folder / "platform-etcd.assets.json").read_text())[
        "dockerImages"
    ].values()
    assert image["source"]["dockerBuildArgs"] == {"ETCD_VERSION": "3.7.1"}
    assert image["source"]["platform"] == "linux/arm64"
    definition = only(assembly.templates["etcd"], "AWS::ECS::TaskDefinition")
    assert definition["RuntimePlatform"]["CpuArchitecture"] == "ARM64"


def test_only_members_reach_members():
    template = stack()
    assert "SecurityGroupIngress" not in only(template, "AWS::EC2::SecurityGroup")
    rules = named(resources(template, "AWS::EC2::SecurityGroupIngress")).values()
    assert {(rule["SourceSecurityGroupId"], rule["FromPort"], rule["ToPort"]) for rule in rules} == {
        ("EtcdMembers", 2379, 2379),
        ("EtcdMembers", 2380, 2380),
    }


def test_both_ways_of_discovery_lead_to_names_in_the_certificate():
    template = stack()
    services = {s["Name"]: s for s in resources(template, "AWS::ServiceDiscovery::Service").values()}
    members = services["members"]
    assert [record["Type"] for record in members["DnsConfig"]["DnsRecords"]] == ["A", "SRV"]
    assert members["DnsConfig"]["RoutingPolicy"] == "MULTIVALUE"
    assert members["HealthCheckCustomConfig"] == {"FailureThreshold": 1}
    assert named(only(template, "AWS::ECS::Service")["ServiceRegistries"]) == [
        {"ContainerName": "etcd", "ContainerPort": 2379, "RegistryArn": "EtcdDiscoveryMembers"}
    ]
    assert services["_etcd-client-ssl._tcp"]["DnsConfig"]["DnsRecords"][0]["Type"] == "CNAME"
    alias = only(template, "AWS::ServiceDiscovery::Instance")["InstanceAttributes"]
    assert alias == {"AWS_INSTANCE_CNAME": "members.etcd.local"}
    names = json.loads(environment(template)["AGENT_DNS_NAMES"])
    assert set(names) == {"members.etcd.local", "*.members.etcd.local", "etcd.local"}


def test_the_agent_may_do_only_what_it_calls():
    objects = "EtcdBackingVaultBucket/*"
    assert allowed(stack(), "TaskRoleArn") == {
        "ecs:DescribeTasks": "arn:aws:ecs:us-east-1:000000000000:task/EtcdCluster/*",
        "ecs:StopTask": "arn:aws:ecs:us-east-1:000000000000:task/EtcdCluster/*",
        "s3:GetObject": objects,
        "s3:GetObjectVersion": objects,
        "s3:PutObject": objects,
        "s3:DeleteObject": objects,
        "s3:AbortMultipartUpload": objects,
        "s3:ListBucket": "EtcdBackingVaultBucket",
        "s3:ListBucketVersions": "EtcdBackingVaultBucket",
        "kms:Sign": "EtcdBackingCaKey",
        "kms:GetPublicKey": "EtcdBackingCaKey",
        "kms:Decrypt": "EtcdBackingEncryptionKey",
        "kms:GenerateDataKey": "EtcdBackingEncryptionKey",
        "secretsmanager:GetSecretValue": "EtcdBackingClientdefault",
        "secretsmanager:PutSecretValue": "EtcdBackingClientdefault",
    }


def test_ecs_may_only_pull_the_image_and_write_the_log():
    actions = allowed(stack(), "ExecutionRoleArn")
    assert {action.partition(":")[0] for action in actions} == {"ecr", "logs", "kms"}
    policies = named(resources(stack(), "AWS::IAM::ManagedPolicy"))
    (statements,) = [
        each["PolicyDocument"]["Statement"] for id, each in policies.items() if "Execution" in id
    ]
    assert [each for each in statements if "kms:" in str(each["Action"])] == [
        {
            "Effect": "Allow",
            "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
            "Resource": named(only(stack(), "AWS::Logs::LogGroup")["KmsKeyId"]),
            "Condition": {"StringEquals": {"kms:ViaService": ["logs.us-east-1.amazonaws.com"]}},
        }
    ]


@pytest.mark.parametrize(
    ("etcd", "expected"),
    [
        ({}, {"etcd-fargate:versionNotSet"}),
        ({"version": "3.5.17"}, {"etcd-fargate:oldVersion"}),
        ({"version": "3.5.18"}, set()),
        ({"version": "3.5.36"}, set()),
    ],
)
def test_synth_warns_of_an_unset_or_old_version(etcd, expected):
    assert warnings(synthesize(ETCD_ONLY | {"etcd": etcd})) == expected


ACCESS = {"clients": ["a", "b"], "access": {"a": {"admin": True}, "b": {"read": ["/b/"]}}}


@pytest.mark.parametrize(
    ("enforced", "expected"), [(False, {"etcd-fargate:sharedWithoutAccess"}), (True, set())]
)
def test_synth_warns_while_declared_access_is_not_enforced(enforced, expected):
    etcd = ACCESS | {"version": "3.5.36", "enforce_access": enforced}
    assert warnings(synthesize(ETCD_ONLY | {"etcd": etcd})) == expected


def test_access_reaches_the_agent_only_while_it_is_enforced():
    etcd = {"clients": ["a"], "access": {"a": {"write": ["/a/"], "http": True}}}
    enforced, prepared = environment(stack(**etcd)), environment(stack(**etcd, enforce_access=False))
    assert json.loads(enforced["AGENT_ACCESS"]) == {"a": {"write": ["/a/"]}}
    assert "AGENT_ACCESS" not in prepared
    assert enforced["AGENT_HTTP_CLIENTS"] == prepared["AGENT_HTTP_CLIENTS"] == '["a"]'


def test_no_update_can_overwrite_a_clients_certificate():
    assert not {"SecretString", "GenerateSecretString"} & set(only(stack(), "AWS::SecretsManager::Secret"))


def test_no_lifecycle_rule_expires_a_current_backup():
    template = stack()
    vault = template["Resources"][template["Outputs"]["Vault"]["Value"]["Ref"]]["Properties"]
    assert vault["VersioningConfiguration"] == {"Status": "Enabled"}
    for rule in vault["LifecycleConfiguration"]["Rules"]:
        assert not {"ExpirationInDays", "ExpirationDate", "Transitions"} & set(rule)


def test_each_client_has_its_own_secret_and_output_even_with_similar_names():
    template = stack(clients=["a-b", "ab"], enforce_access=False)
    outputs = {
        output["Description"]: named(output["Value"])
        for name, output in template["Outputs"].items()
        if name.startswith("ClientSecret")
    }
    assert outputs == json.loads(environment(template)["AGENT_CLIENTS"])
    assert set(outputs) == {"a-b", "ab"}
    assert len(resources(template, "AWS::SecretsManager::Secret")) == 2


def test_every_alarm_links_to_its_own_section_of_the_runbook():
    alarms = resources(synthesize(example("production")).templates["etcd"], "AWS::CloudWatch::Alarm").values()
    links = {alarm["AlarmDescription"].rpartition(" ")[2] for alarm in alarms}
    headings = re.findall(r"^#+ (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    sections = {f"https://wiki.example.com/platform/runbook#{h.lower().replace(' ', '-')}" for h in headings}
    assert len(links) == len(alarms) == 16
    assert links <= sections


def test_alarms_read_this_clusters_metrics_and_only_silence_fires_without_data():
    template = stack(**LARGEST)
    alarms = {alarm["AlarmName"]: alarm for alarm in resources(template, "AWS::CloudWatch::Alarm").values()}
    for alarm in alarms.values():
        assert alarm["Namespace"] == METRIC_NAMESPACE
        assert alarm["Dimensions"] == [{"Name": "Cluster", "Value": environment(template)["AGENT_CLUSTER"]}]
        assert named(alarm["AlarmActions"]) == named(alarm["OKActions"]) == ["EtcdMonitoringTopic"]
    assert alarms["platform-etcd-too-few-voters"]["Threshold"] == 5
    assert [name for name, alarm in alarms.items() if alarm["TreatMissingData"] == "breaching"] == [
        "platform-etcd-silence"
    ]


def test_the_dashboard_graphs_every_metric_that_has_no_alarm_and_shows_the_tasks_limits():
    template = stack(cpu=1024, memory_mib=4096)
    alarms = resources(template, "AWS::CloudWatch::Alarm").values()
    dashboard = named(only(template, "AWS::CloudWatch::Dashboard")["DashboardBody"])
    states, *graphs, _ = (widget["properties"] for widget in json.loads(dashboard)["widgets"])
    assert len(states["alarms"]) == len(alarms)
    graphed = {line[1] for graph in graphs for line in graph["metrics"] if line[0] == METRIC_NAMESPACE}
    assert set(Metric) - graphed - {alarm["MetricName"] for alarm in alarms} == {Metric.REPLICA_BEHIND}
    search = "SEARCH('{EtcdEksPlatform,Cluster,Member} Cluster=\"platform-etcd\" MetricName=\"%s\"', '%s')"
    assert [
        (graph["metrics"][0][0]["expression"], graph["annotations"]["horizontal"][0]["value"])
        for graph in graphs[:2]
    ] == [(search % (MemberMetric.CPU, "Average"), 1), (search % (MemberMetric.MEMORY, "Maximum"), 4 << 30)]


def test_one_kill_for_memory_raises_an_alarm_for_fifteen_minutes():
    alarms = resources(stack(), "AWS::CloudWatch::Alarm").values()
    (alarm,) = [each for each in alarms if each["MetricName"] == Metric.MEMORY_KILLS]
    assert (alarm["Statistic"], alarm["ComparisonOperator"]) == ("Sum", "GreaterThanThreshold")
    assert (alarm["Threshold"], alarm["DatapointsToAlarm"], alarm["EvaluationPeriods"]) == (0, 1, 15)


def test_one_failed_check_of_the_backup_raises_an_alarm():
    alarms = resources(stack(), "AWS::CloudWatch::Alarm").values()
    (alarm,) = [each for each in alarms if each["MetricName"] == Metric.BACKUP_UNPROVEN]
    assert alarm["AlarmName"] == "platform-etcd-backup-unproven"
    assert (alarm["Statistic"], alarm["ComparisonOperator"]) == ("Maximum", "GreaterThanThreshold")
    assert (alarm["Threshold"], alarm["EvaluationPeriods"]) == (0, 1)


def test_cloudwatch_can_publish_to_the_encrypted_topic():
    template = stack()
    key = template["Resources"][only(template, "AWS::SNS::Topic")["KmsMasterKeyId"]["Fn::GetAtt"][0]]
    policies = [only(template, "AWS::SNS::TopicPolicy")["PolicyDocument"], key["Properties"]["KeyPolicy"]]
    assert [
        statement["Action"]
        for policy in policies
        for statement in policy["Statement"]
        if statement["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    ] == ["sns:Publish", ["kms:Decrypt", "kms:GenerateDataKey*"]]
