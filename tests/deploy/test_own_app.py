"""Tests the commands and the grants for two clusters in a user's own stack.

The stack is deployed to ministack, with IAM enforced.
"""

import json
from types import SimpleNamespace

import boto3
import pytest
from aws_cdk import CfnOutput, DefaultStackSynthesizer, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from botocore.exceptions import ClientError

from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.tls.authority import Authority, new_key, pem
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_fargate import EtcdService, EtcdSettings
from platform_app.cli.vault.cluster import Cluster
from tests.support import command
from tests.support.aws import emulator
from tests.support.intrinsics import REGION
from tests.support.rehearsal import leave_out
from tests.support.synth import assemble, new_app, resources


def their_template():
    """Returns a template with the clusters `shop` and `bank`, and an operator and a client of `shop`."""
    app = new_app()
    stack = Stack(app, "theirs", synthesizer=DefaultStackSynthesizer(generate_bootstrap_version_rule=False))
    vpc = ec2.Vpc(stack, "Vpc")
    settings = EtcdSettings(clients=("a-b", "ab"), enforce_access=False)
    shop = EtcdService(stack, "Shop", name="shop", vpc=vpc, settings=settings)
    EtcdService(stack, "Bank", name="bank", vpc=vpc, settings=EtcdSettings(namespace="bank.local"))
    operator, client = (iam.Role(stack, id, assumed_by=iam.AccountRootPrincipal()) for id in ("A", "B"))
    shop.grant_operate(operator)
    shop.grant_client(client, "ab")
    CfnOutput(stack, "Operator", value=operator.role_arn, description="operator")
    CfnOutput(stack, "Client", value=client.role_arn, description="client")
    folder = assemble(app).folder
    leave_out(folder)
    text = (folder / "theirs.template.json").read_text()
    # A Ref to a secret gives its ARN in CloudFormation, but its name in ministack. Ask for the ARN
    # explicitly.
    for name in resources(json.loads(text), "AWS::SecretsManager::Secret"):
        text = text.replace(json.dumps({"Ref": name}), json.dumps({"Fn::GetAtt": [name, "Arn"]}))
    return text


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with emulator(tmp_path_factory.mktemp("aws"), AUTH="true") as aws:
        yield aws


@pytest.fixture(scope="module")
def outputs(aws):
    """Deploys the stack, and returns its outputs by description.

    No agent runs here, so this fixture fills the vaults and the secrets as a cluster's first leader would.
    """
    cloudformation = aws.client("cloudformation")
    aws.client("s3").create_bucket(Bucket="templates")
    aws.client("s3").put_object(Bucket="templates", Key="theirs", Body=their_template())
    cloudformation.create_stack(
        StackName="theirs", TemplateURL=f"{aws.url}/templates/theirs", Capabilities=["CAPABILITY_IAM"]
    )
    cloudformation.get_waiter("stack_create_complete").wait(StackName="theirs", WaiterConfig={"Delay": 1})
    (stack,) = cloudformation.describe_stacks(StackName="theirs")["Stacks"]
    found = {output["Description"]: output["OutputValue"] for output in stack["Outputs"]}

    record = Record(generation=1, history=(Generation(number=1, began_at=0, start=1, reason="first"),))
    certificate = pem(Authority.create(new_key(), "test").certificate).decode()
    for description, value in found.items():
        if description.startswith("Vault"):
            # The vault's bucket policy requires TLS, but ministack serves plain HTTP.
            aws.client("s3").delete_bucket_policy(Bucket=value)
            aws.client("s3").put_object(Bucket=value, Key=RECORD_KEY, Body=record.model_dump_json())
        if description.startswith("Secret"):
            secret = {"endpoint": "", "ca": certificate, "cert": certificate, "key": description}
            aws.client("secretsmanager").put_secret_value(SecretId=value, SecretString=json.dumps(secret))
    return found


def assume(aws, arn):
    keys = aws.client("sts").assume_role(RoleArn=arn, RoleSessionName="test")["Credentials"]
    return {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }


def test_an_operator_runs_the_commands_on_its_own_cluster_and_no_other(aws, outputs, tmp_path):
    keys = assume(aws, outputs["operator"])

    def run(cluster, *arguments, status=0):
        return command.run(aws, *arguments, "--stack=theirs", f"--cluster={cluster}", status=status, **keys)

    run("shop", "pause")
    assert "recovery is paused" in run("shop", "status", status=1)
    assert "Nothing can be restored" in run("shop", "backups")
    run("shop", "credentials", "--client=a-b", tmp_path)
    assert (tmp_path / "a-b-key.pem").read_text() == "Secret of the client a-b of the etcd cluster shop"
    assert "AccessDenied" in run("bank", "status", status=2)
    assert "AccessDenied" in run("bank", "credentials", tmp_path, status=2)


def test_a_client_reads_its_own_secret_and_no_other(aws, outputs):
    session = boto3.Session(*assume(aws, outputs["client"]).values(), region_name=REGION)
    secrets = session.client("secretsmanager", endpoint_url=aws.url)
    own, other = (outputs[f"Secret of the client {name} of the etcd cluster shop"] for name in ("ab", "a-b"))
    assert "client ab " in secrets.get_secret_value(SecretId=own)["SecretString"]
    with pytest.raises(ClientError, match="AccessDenied"):
        secrets.get_secret_value(SecretId=other)


@pytest.mark.parametrize("choice", [[], ["--cluster=shoe"]])
def test_a_stack_with_several_clusters_needs_one_named(aws, outputs, choice):
    said = command.run(aws, "status", "--stack=theirs", *choice, status=2)
    assert "--cluster must be one of: bank, shop" in said


def publish(aws, stack, outputs):
    """Deploys a stack that has only outputs. `outputs` maps each key to its value and its description."""
    body = {
        "Resources": {"Nothing": {"Type": "AWS::CloudFormation::WaitConditionHandle"}},
        "Outputs": {key: {"Value": value, "Description": text} for key, (value, text) in outputs.items()},
    }
    cloudformation = aws.client("cloudformation")
    cloudformation.create_stack(StackName=stack, TemplateBody=json.dumps(body))
    cloudformation.get_waiter("stack_create_complete").wait(StackName=stack, WaiterConfig={"Delay": 1})


def test_two_clusters_of_one_name_are_never_confused(aws):
    shop, contiv = (f"Vault of the etcd cluster {name}" for name in ("shop", "shop-contiv"))
    publish(aws, "with-contiv", {"A": ("first", shop), "B": ("second", contiv)})
    assert "--cluster must be one of: shop, shop-contiv" in command.run(
        aws, "status", "--stack=with-contiv", status=2
    )
    publish(aws, "twins", {"A": ("first", shop), "B": ("second", shop)})
    said = command.run(aws, "status", "--stack=twins", "--cluster=shop", status=2)
    assert "give --vault one of first, second" in said


@pytest.mark.parametrize(
    ("name", "described"),
    [
        ("only-cluster", {"A": "Vault of the etcd cluster bank"}),
        ("old-output", {"Vault": "Vault of the etcd cluster bank"}),
        ("both", {"A": "Vault of the etcd cluster shop", "Vault": "Vault of the etcd cluster bank"}),
    ],
)
def test_no_cluster_need_be_named_if_there_is_one_or_an_output_called_vault(aws, outputs, name, described):
    publish(
        aws,
        name,
        {key: (outputs[text], "Theirs" if key == "Vault" else text) for key, text in described.items()},
    )
    session = SimpleNamespace(
        client=lambda service, **_: aws.client(service), region_name=REGION, profile_name="default"
    )
    assert Cluster.of_stack(session, name).vault.bucket == outputs["Vault of the etcd cluster bank"]
