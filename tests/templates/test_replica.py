"""Tests the replica, which is the copy of the vault in a second region."""

import json

import botocore.session
import pytest
from aws_cdk import Environment, Fn, Stack, Stage
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam

from etcd_agent.resources.outputs import VAULT, by_cluster
from etcd_agent.runtime.names import PRUNED_TAG, RECORD_KEY
from etcd_agent.runtime.vault.catalog import UPLOADS, Segment, Snapshot
from etcd_agent.runtime.vault.notes import note_key
from etcd_agent.runtime.vault.status import STATUS_KEY
from etcd_fargate import EtcdService, EtcdSettings
from etcd_fargate.settings import replica_conflict
from tests.support.compliance import ALL_PACKS, UNUSUAL, replicated
from tests.support.etcd_stack import allowed, environment, named, stack
from tests.support.intrinsics import resolve
from tests.support.synth import assemble, example, new_app, only, resources, synthesize

VAULT_ARN, VAULT_KEY = "EtcdBackingVaultBucket", "EtcdBackingEncryptionKey"
REPLICA_ARN, REPLICA_KEY = "arn:aws:s3:::Ofeuwest1Bucket", "Ofeuwest1Key"


def through_outputs(value, templates):
    """Replaces each Fn::GetStackOutput with its value. `templates` is keyed by (stack name, region)."""
    match value:
        case {"Fn::GetStackOutput": {"StackName": stack_name, "Region": region, "OutputName": name}}:
            return templates[stack_name, region]["Outputs"][name]["Value"]
        case dict():
            return {key: through_outputs(item, templates) for key, item in value.items()}
        case list():
            return [through_outputs(item, templates) for item in value]
    return value


def production():
    return synthesize(example("production"))


def followed(value):
    """Resolves the references in a value from the production example, including those to its replica."""
    replica = {("prod-etcd-replica", "eu-central-1"): production().templates["replica"]}
    return named(through_outputs(value, replica))


def bucket(template):
    return template["Resources"][template["Outputs"]["Vault"]["Value"]["Ref"]]["Properties"]


def through_s3(region, bucket_arn):
    wanted = {"kms:ViaService": f"s3.{region}.amazonaws.com", "kms:EncryptionContext:aws:s3:arn": bucket_arn}
    return {"StringEquals": wanted}


def summary(statements):
    return [(each["Action"], each["Resource"], each.get("Condition")) for each in statements]


def days_kept(template, key, tags):
    """Returns the days after which the bucket's lifecycle rules expire the object, or None if none does."""
    days = [
        rule["ExpirationInDays"]
        for rule in bucket(template)["LifecycleConfiguration"]["Rules"]
        if "ExpirationInDays" in rule
        and key.startswith(rule.get("Prefix", ""))
        and all(tags.get(tag["Key"]) == tag["Value"] for tag in rule.get("TagFilters", []))
    ]
    return min(days, default=None)


def their_cluster(scope, *, name="shop", region="eu-west-1", replica_region="eu-central-1", **settings):
    theirs = Stack(scope, "theirs", env=Environment(region=region))
    settings = EtcdSettings(replica_region=replica_region, **settings)
    return EtcdService(theirs, "Etcd", name=name, vpc=ec2.Vpc(theirs, "Vpc"), settings=settings)


@pytest.fixture(scope="module")
def their_app():
    """Returns the stacks of a user's app, by name.

    The cluster is in a CDK Stage and keeps backups for one day. An operator's role is in a third stack.
    """
    app = new_app()
    stage = Stage(app, "live")
    etcd = their_cluster(stage, backup_retention_days=1)
    people = Stack(stage, "people", env=Environment(region="eu-west-1"))
    etcd.grant_operate(iam.Role(people, "Operator", assumed_by=iam.AccountRootPrincipal())).assert_success()
    return {stack.stack_name: stack for stack in stage.synth().stacks}


def test_the_replica_is_a_stack_in_its_region_that_is_deployed_first():
    artifacts = json.loads((production().folder / "manifest.json").read_text())["artifacts"]
    replica = artifacts["prod-etcd-replica"]
    assert replica["environment"] == "aws://111122223333/eu-central-1"
    assert replica["properties"]["tags"] == artifacts["prod-etcd"]["properties"]["tags"]
    assert replica["dependencies"] == ["prod-guard", "prod-etcd-replica.assets"]
    assert "prod-etcd-replica" in artifacts["prod-etcd"]["dependencies"]


def test_the_replica_is_versioned_under_its_own_rotating_key_and_has_no_fixed_name():
    template = production().templates["replica"]
    replica = followed(bucket(template))
    (encryption,) = replica["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert encryption["ServerSideEncryptionByDefault"]["KMSMasterKeyID"] == REPLICA_KEY
    assert only(template, "AWS::KMS::Key")["EnableKeyRotation"]
    assert replica["VersioningConfiguration"] == {"Status": "Enabled"}
    assert ["BucketName" in each for each in resources(template, "AWS::S3::Bucket").values()] == [False] * 2


def test_every_object_is_replicated_and_no_deletion():
    configuration = bucket(production().templates["etcd"])["ReplicationConfiguration"]
    assert followed(configuration["Rules"]) == [
        {
            "Id": "replica",
            "Status": "Enabled",
            "Priority": 0,
            "Filter": {"Prefix": ""},
            "DeleteMarkerReplication": {"Status": "Disabled"},
            "SourceSelectionCriteria": {"SseKmsEncryptedObjects": {"Status": "Enabled"}},
            "Destination": {
                "Bucket": REPLICA_ARN,
                "Metrics": {"Status": "Enabled"},
                "EncryptionConfiguration": {"ReplicaKmsKeyID": REPLICA_KEY},
            },
        }
    ]


@pytest.mark.parametrize("part", ["etcd", "replica", "contiv"])
def test_nobody_may_delete_an_old_version(part):
    template = production().templates[part]
    vault = template["Outputs"]["Vault"]["Value"]
    (policy,) = [
        each for each in resources(template, "AWS::S3::BucketPolicy").values() if each["Bucket"] == vault
    ]
    assert {
        "Sid": "KeepOldVersions",
        "Effect": "Deny",
        "Principal": {"AWS": "*"},
        "Action": "s3:DeleteObjectVersion",
        "Resource": f"{named(vault)}/*",
    } in named(policy["PolicyDocument"]["Statement"])


def test_only_on_request_are_the_vault_and_the_replica_locked_for_the_retention_period():
    for part in ("etcd", "replica"):
        locked = bucket(production().templates[part])
        assert locked["ObjectLockEnabled"]
        assert locked["ObjectLockConfiguration"]["Rule"] == {
            "DefaultRetention": {"Mode": "COMPLIANCE", "Days": 30}
        }
    assert "ObjectLock" not in json.dumps(
        [stack()["Resources"], production().templates["contiv"]["Resources"]]
    )


def test_only_a_cluster_with_a_replica_has_alarms_on_it():
    alarms, plain = (
        {each["MetricName"]: each for each in resources(template, "AWS::CloudWatch::Alarm").values()}
        for template in (production().templates["etcd"], stack())
    )
    assert alarms.keys() - plain.keys() == {"ReplicaBehind", "OperationsFailedReplication"}
    failed = followed(alarms["OperationsFailedReplication"])
    (rule,) = bucket(production().templates["etcd"])["ReplicationConfiguration"]["Rules"]
    assert {each["Name"]: each["Value"] for each in failed["Dimensions"]} == {
        "SourceBucket": VAULT_ARN,
        "DestinationBucket": "Ofeuwest1Bucket",
        "RuleId": rule["Id"],
    }
    assert (failed["Threshold"], failed["EvaluationPeriods"], failed["TreatMissingData"]) == (0, 1, "ignore")


def test_s3_may_copy_objects_and_tags_and_do_nothing_else():
    template = production().templates["etcd"]
    role, _ = bucket(template)["ReplicationConfiguration"]["Role"]["Fn::GetAtt"]
    (trust,) = resources(template, "AWS::IAM::Role")[role]["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Principal"] == {"Service": "s3.amazonaws.com"}
    policies = resources(template, "AWS::IAM::ManagedPolicy").values()
    (policy,) = [each for each in policies if {"Ref": role} in each.get("Roles", [])]
    reading = ["s3:GetObjectVersionAcl", "s3:GetObjectVersionForReplication", "s3:GetObjectVersionTagging"]
    reading = ["s3:GetObjectLegalHold", "s3:GetObjectRetention", *reading]
    encrypting = ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
    assert summary(followed(policy["PolicyDocument"]["Statement"])) == [
        (["s3:GetReplicationConfiguration", "s3:ListBucket"], VAULT_ARN, None),
        (reading, f"{VAULT_ARN}/*", None),
        (["s3:ReplicateObject", "s3:ReplicateTags"], f"{REPLICA_ARN}/*", None),
        ("kms:Decrypt", VAULT_KEY, through_s3("eu-west-1", VAULT_ARN)),
        (encrypting, REPLICA_KEY, through_s3("eu-central-1", REPLICA_ARN)),
    ]


def test_members_may_write_only_once_s3_may_replicate():
    found = {name[:-8]: each for name, each in production().templates["etcd"]["Resources"].items()}
    after = [name[:-8] for name in found["EtcdBackingAgentPolicy"]["DependsOn"]]
    assert after == ["EtcdBackingVaultReplicationPolicy"]


def test_with_a_replica_members_tag_snapshots_and_get_nothing_on_the_replica():
    template = production().templates["etcd"]
    actions = allowed(template, "TaskRoleArn")
    assert actions.pop("s3:PutObjectTagging") == f"{VAULT_ARN}/{Snapshot.FOLDER}/*"
    assert set(actions) == set(allowed(stack(), "TaskRoleArn"))
    assert environment(template)["AGENT_REPLICATED"] == "true"
    assert "AGENT_REPLICATED" not in environment(stack())
    readers = {name[:-8] for name, each in template["Resources"].items() if "GetStackOutput" in str(each)}
    assert readers == {
        "EtcdBackingVaultBucket",
        "EtcdBackingVaultReplicationPolicy",
        "EtcdMonitoringreplicationfailed",
    }


def test_the_agents_policy_fits_with_the_most_clients_and_a_replica():
    template = synthesize(replicated(UNUSUAL) | ALL_PACKS).templates["etcd"]
    policies = resources(template, "AWS::IAM::ManagedPolicy")
    (document,) = [each["PolicyDocument"] for name, each in policies.items() if "AgentPolicy" in name]

    def long_arn(name, _):
        return f"arn:aws-us-gov:secretsmanager:ap-southeast-1:111122223333:secret:{name}-{'x' * 40}"

    text = json.dumps(resolve(document, long_arn), separators=(",", ":"))
    assert (text.count("BackingClient"), text.count("s3:PutObjectTagging")) == (25, 1)
    assert len(text) <= 6144


@pytest.mark.parametrize(
    ("key", "tags", "days"),
    [
        (Segment(1, 3, 2, 0).key, {}, 32),
        (f"{UPLOADS}1", {}, 32),
        (note_key("10.0.0.1"), {}, 1),
        (Snapshot(1, 2, 0, 0).key, PRUNED_TAG, 32),
        (Snapshot(1, 2, 0, 0).key, {}, None),
        *((key, PRUNED_TAG, None) for key in (RECORD_KEY, STATUS_KEY, "verification.json", "ca.pem")),
    ],
)
def test_the_replica_prunes_itself_but_keeps_what_a_stopped_cluster_needs(key, tags, days):
    assert days_kept(production().templates["replica"], key, tags) == days


def test_old_versions_stay_for_the_retention_period_and_at_least_as_long_as_in_the_vault(their_app):
    def days(template):
        return sorted(
            rule["NoncurrentVersionExpiration"]["NoncurrentDays"]
            for name, each in resources(template, "AWS::S3::Bucket").items()
            for rule in each["LifecycleConfiguration"]["Rules"]
            if "AccessLogs" not in name and "NoncurrentVersionExpiration" in rule
        )

    assert days(production().templates["replica"]) == [30]
    assert days(their_app["live-shop-replica"].template) == days(their_app["live-theirs"].template) == [7]


def test_a_replica_changes_nothing_else_of_the_vault():
    copied, plain = (dict(bucket(each)) for each in (production().templates["etcd"], stack()))
    for added in ("ReplicationConfiguration", "Tags", "ObjectLockEnabled", "ObjectLockConfiguration"):
        del copied[added]
    assert copied == plain


def test_only_a_vault_without_a_replica_acknowledges_that():
    report = json.loads((production().folder / "validation-report.json").read_text())
    excused = {
        finding["acknowledgedAt"]
        for plugin in report["pluginReports"]
        for finding in plugin.get("suppressedViolations", [])
        if finding["acknowledgedId"].endswith("S3BucketReplicationEnabled")
    }
    assert {path for path in excused if not path.endswith("/AccessLogs")} == {
        "prod-contiv/Contiv/Backing/Vault/Bucket",
        "prod-etcd-replica/Of-eu-west-1/Bucket",
    }


def test_a_cluster_that_moves_to_another_region_does_not_write_over_its_old_replica():
    moved = their_cluster(new_app(), region="eu-north-1")
    buckets = resources(assemble(moved.node.root).templates["replica"], "AWS::S3::Bucket")
    assert len(buckets) == 2
    assert not set(buckets) & set(production().templates["replica"]["Resources"])


def test_in_another_app_the_commands_find_the_replica(their_app):
    replica = their_app["live-shop-replica"]
    assert replica.environment.region == "eu-central-1"
    assert replica.id in [each.id for each in their_app["live-theirs"].dependencies]
    outputs = {each["Description"]: each["Value"] for each in replica.template["Outputs"].values()}
    assert by_cluster(outputs)["shop"][VAULT]["Ref"].startswith("Ofeuwest1Bucket")


def test_an_operator_may_read_the_replica_but_not_write_it(their_app):
    templates = {("live-shop-replica", "eu-central-1"): their_app["live-shop-replica"].template}
    document = only(their_app["live-people"].template, "AWS::IAM::Policy")["PolicyDocument"]
    granted = {
        (action, resource): condition
        for actions, arns, condition in summary(named(through_outputs(document["Statement"], templates)))
        for action in ([actions] if isinstance(actions, str) else actions)
        for resource in ([arns] if isinstance(arns, str) else arns)
        if "live-theirs" not in resource
    }
    stack_arn = "arn:aws:cloudformation:eu-central-1:000000000000:stack/live-shop-replica/*"
    assert granted == {
        ("cloudformation:DescribeStacks", stack_arn): None,
        ("s3:ListBucket", REPLICA_ARN): None,
        ("s3:ListBucketVersions", REPLICA_ARN): None,
        ("s3:GetObject", f"{REPLICA_ARN}/*"): None,
        ("s3:GetObjectVersion", f"{REPLICA_ARN}/*"): None,
        ("kms:Decrypt", REPLICA_KEY): through_s3("eu-central-1", REPLICA_ARN),
    }


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"region": None}, "replica_region needs a stack whose `env` names its region"),
        ({"region": "eu-central-1"}, "replica_region is the cluster's own region"),
        ({"region": "cn-north-1"}, "replica_region .* choose a region of the same partition"),
        ({"name": Fn.import_value("name")}, "replica_region names a stack after `name`"),
    ],
)
def test_the_construct_refuses_a_replica_that_cannot_work(mistake, message):
    with pytest.raises(ValueError, match=f"theirs/Etcd: {message}"):
        their_cluster(new_app(), **mistake)


def test_exactly_the_regions_of_one_partition_can_be_paired():
    session = botocore.session.get_session()
    partitions = {
        region: partition
        for partition in session.get_available_partitions()
        for region in session.get_available_regions("s3", partition)
    }
    assert len(set(partitions.values())) > 3
    for one in partitions:
        paired = {other for other in partitions if not replica_conflict(one, other)}
        assert paired == {other for other in partitions if partitions[other] == partitions[one]} - {one}
