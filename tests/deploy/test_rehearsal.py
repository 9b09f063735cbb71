"""`cdk bootstrap`, `deploy`, an update and `destroy`, with the real CLI against ministack."""

import json

import boto3
import pytest

from tests.deploy.cli import APP, cdk
from tests.support.aws import emulator
from tests.support.tools import ROOT

# ministack cannot create these, or they would call a Kubernetes API. No image is built either.
LEFT_OUT = {
    "AWS::EC2::EIP",
    "AWS::EC2::FlowLog",
    "AWS::EC2::NatGateway",
    "AWS::EC2::SecurityGroupEgress",
    "AWS::EC2::SecurityGroupIngress",
    "AWS::ECS::ClusterCapacityProviderAssociations",
    "AWS::EKS::AccessEntry",
    "AWS::EKS::Addon",
    "AWS::EKS::FargateProfile",
    "AWS::IAM::OIDCProvider",
    "Custom::AWSCDK-EKS-HelmChart",
    "Custom::AWSCDK-EKS-KubernetesResource",
    "Custom::VpcRestrictDefaultSG",
}
STACKS = {f"platform-{part}" for part in ("network", "etcd", "eks", "contiv")}
PROVIDER = "arn:aws:iam::000000000000:oidc-provider/oidc.eks.us-east-1.amazonaws.com/id/EXAMPLE"


def leave_out(assembly):
    """Puts a resource that does nothing in the place of each, so that the order of the rest is unchanged."""
    for path in assembly.glob("*.template.json"):
        template = json.loads(path.read_text())
        providers = [
            name for name, r in template["Resources"].items() if r["Type"] == "AWS::IAM::OIDCProvider"
        ]
        for resource in template["Resources"].values():
            if resource["Type"] in LEFT_OUT:
                resource.update(Type="AWS::CloudFormation::WaitConditionHandle", Properties={})
        text = json.dumps(template)
        for name in providers:  # Its ARN gets taken apart, so it must look like one.
            text = text.replace(json.dumps({"Ref": name}), json.dumps(PROVIDER))
        path.write_text(text)
    for path in assembly.glob("*.assets.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"dockerImages": {}}))


@pytest.mark.drill
def test_the_app_deploys_updates_and_is_destroyed_leaving_its_backups(tmp_path):
    with emulator(tmp_path) as aws:

        def run(*arguments, succeeds=True):
            return cdk(*arguments, folder=tmp_path, environment=aws.environment(), succeeds=succeeds)

        def protected():
            stacks = aws.client("cloudformation").describe_stacks()["Stacks"]
            return STACKS & {stack["StackName"] for stack in stacks if stack["EnableTerminationProtection"]}

        def deploy(*context):
            run("synth", "--app", APP, *context)
            leave_out(tmp_path / "cdk.out")
            run(
                "deploy",
                "--app",
                "cdk.out",
                "--all",
                "--require-approval=never",
                "--outputs-file=outputs.json",
            )
            return json.loads((tmp_path / "outputs.json").read_text())

        def members():
            ecs = aws.client("ecs")
            (cluster,) = ecs.list_clusters()["clusterArns"]
            names = ecs.list_services(cluster=cluster)["serviceArns"]
            return ecs.describe_services(cluster=cluster, services=names)["services"][0]["desiredCount"]

        run("bootstrap", "aws://000000000000/us-east-1")
        outputs = deploy("-c", "protect=true")
        assert set(outputs) == protected() == STACKS
        assert "TerminationProtection" in run(
            "destroy", "--app", "cdk.out", "--all", "--force", succeeds=False
        )
        assert members() == 3
        etcd, s3, secrets = outputs["platform-etcd"], aws.client("s3"), aws.client("secretsmanager")
        (secret,) = [value for key, value in etcd.items() if key.startswith("ClientSecret")]
        secrets.put_secret_value(SecretId=secret, SecretString="a certificate")
        s3.put_object(Bucket=etcd["Vault"], Key="backup", Body=b"data")

        updated = deploy(
            "-c", "etcd.members=5", "-c", "etcd.clients=default,orders", "-c", "etcd.enforce_access=false"
        )["platform-etcd"]
        assert members() == 5
        assert not protected()
        assert etcd.items() < updated.items()
        assert secrets.get_secret_value(SecretId=secret)["SecretString"] == "a certificate"

        run("destroy", "--app", "cdk.out", "--all", "--force")
        left = aws.client("cloudformation").describe_stacks()["Stacks"]
        assert not STACKS & {
            stack["StackName"] for stack in left if stack["StackStatus"] != "DELETE_COMPLETE"
        }
        assert s3.get_object(Bucket=etcd["Vault"], Key="backup")["Body"].read() == b"data"
        kms = aws.client("kms")
        keys = [kms.describe_key(KeyId=key["KeyId"])["KeyMetadata"] for key in kms.list_keys()["Keys"]]
        assert [key["KeyState"] for key in keys if key["KeyUsage"] == "SIGN_VERIFY"] == ["Enabled"] * 2


def read_across_regions(path, outputs):
    """Evaluates each Fn::GetStackOutput in a template, because ministack's ignores the region."""

    def evaluated(value):
        call = value.get("Fn::GetStackOutput")
        return outputs(call["StackName"], call["Region"])[call["OutputName"]] if call else value

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=evaluated)))


@pytest.mark.drill
def test_a_replica_is_added_moved_and_removed_and_the_vault_stays(tmp_path):
    with emulator(tmp_path) as aws:

        def run(*arguments):
            return cdk(*arguments, folder=tmp_path, environment=aws.environment())

        def outputs(name, region):
            session = boto3.Session("test", "test", region_name=region)
            found = session.client("cloudformation", endpoint_url=aws.url).describe_stacks(StackName=name)
            return {each["OutputKey"]: each["OutputValue"] for each in found["Stacks"][0]["Outputs"]}

        def deploy(replica_region=None):
            context = [f"settings={ROOT}/examples/etcd-only.yaml", "region=us-east-1"]
            context += [f"etcd.replica_region={replica_region}"] if replica_region else []
            run("synth", "--app", APP, *(f"--context={each}" for each in context))
            leave_out(tmp_path / "cdk.out")
            if replica_region:
                run("deploy", "--app", "cdk.out", "dev-etcd-replica", "--require-approval=never")
            read_across_regions(tmp_path / "cdk.out/dev-etcd.template.json", outputs)
            run("deploy", "--app", "cdk.out", "--all", "--require-approval=never")
            return outputs("dev-etcd", "us-east-1")["Vault"]

        def replicas_of(vault):
            """The buckets that S3's role may copy the vault to."""
            iam = aws.client("iam")
            documents = [
                iam.get_policy_version(PolicyArn=each["Arn"], VersionId=each["DefaultVersionId"])
                for each in iam.list_policies(Scope="Local")["Policies"]
            ]
            return [
                statement["Resource"].removeprefix("arn:aws:s3:::").removesuffix("/*")
                for document in documents
                if vault in str(document)
                for statement in document["PolicyVersion"]["Document"]["Statement"]
                if "s3:ReplicateObject" in statement["Action"]
            ]

        regions = ["us-west-2", "eu-west-1"]
        run("bootstrap", *(f"aws://000000000000/{region}" for region in ["us-east-1", *regions]))
        vault = deploy()
        aws.client("s3").put_object(Bucket=vault, Key="backup", Body=b"data")
        for region in regions:
            assert deploy(region) == vault
            assert replicas_of(vault) == [outputs("dev-etcd-replica", region)["Vault"]]
        assert deploy() == vault
        assert replicas_of(vault) == []
        assert aws.client("s3").get_object(Bucket=vault, Key="backup")["Body"].read() == b"data"
