"""Rehearses deployments with the real CDK CLI against ministack.

The rehearsals cover bootstrapping, deploying, a mistake that the guards refuse, updating and destroying.
"""

import json

import boto3
import pytest

from tests.deploy.cli import APP, cdk, doctor
from tests.deploy.outage import without_region
from tests.support import command
from tests.support.aws import emulator
from tests.support.rehearsal import leave_out
from tests.support.synth import example
from tests.support.tools import ROOT

STORED_VAULT = ROOT / "tests/etcd/formats/1/vault"
STACKS = {f"platform-{part}" for part in ("guard", "network", "etcd", "eks", "contiv")}
FAILING = {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "s3://missing/template"}}


@pytest.mark.drill
def test_the_app_deploys_refuses_slips_updates_and_is_destroyed_leaving_its_backups(tmp_path):
    with emulator(tmp_path) as aws:

        def run(*arguments, succeeds=True):
            return cdk(*arguments, folder=tmp_path, environment=aws.environment(), succeeds=succeeds)

        def protected():
            stacks = aws.client("cloudformation").describe_stacks()["Stacks"]
            return STACKS & {stack["StackName"] for stack in stacks if stack["EnableTerminationProtection"]}

        def synth(*context):
            run("synth", "--app", APP, *context)
            leave_out(tmp_path / "cdk.out")

        def deploy(*arguments, succeeds=True):
            options = ["--app", "cdk.out", "--require-approval=never", "--outputs-file=outputs.json"]
            return run("deploy", *options, *(arguments or ["--all"]), succeeds=succeeds)

        def read_outputs():
            return json.loads((tmp_path / "outputs.json").read_text())

        def deployed():
            cloudformation = aws.client("cloudformation")
            templates = [cloudformation.get_template(StackName=name)["TemplateBody"] for name in STACKS]
            return templates, protected()

        def members():
            ecs = aws.client("ecs")
            (cluster,) = ecs.list_clusters()["clusterArns"]
            names = ecs.list_services(cluster=cluster)["serviceArns"]
            return ecs.describe_services(cluster=cluster, services=names)["services"][0]["desiredCount"]

        run("bootstrap", "aws://000000000000/us-east-1")
        (tmp_path / "settings.yaml").write_text("protect: true")
        synth()
        deploy()
        outputs = read_outputs()
        assert set(outputs) == protected() == STACKS
        assert "TerminationProtection" in run(
            "destroy", "--app", "cdk.out", "--all", "--force", succeeds=False
        )
        assert members() == 3
        etcd, s3, secrets = outputs["platform-etcd"], aws.client("s3"), aws.client("secretsmanager")
        (secret,) = [value for key, value in etcd.items() if key.startswith("ClientSecret")]
        secrets.put_secret_value(SecretId=secret, SecretString="a certificate")
        s3.put_object(Bucket=etcd["Vault"], Key="backup", Body=b"data")

        before = deployed()
        # Simulate a deployment from another checkout, which lacks the uncommitted settings file.
        (tmp_path / "settings.yaml").unlink()
        report = doctor(aws, folder=tmp_path)
        assert "passed    Bootstrap" in report and "PROBLEM   Guarded settings" in report
        assert (
            "What is deployed has Settings=settings.yaml" in report and "--parameters Settings=none" in report
        )
        synth()
        path = tmp_path / "cdk.out/platform-etcd.template.json"
        template = json.loads(path.read_text())
        template["Resources"]["Fails"] = FAILING
        path.write_text(json.dumps(template))
        refusal = deploy(succeeds=False)
        assert "This stack was not changed" in refusal
        assert "Did you forget `-c settings=<file>`" in refusal
        assert "To go ahead on purpose, add: --parameters Settings=none" in refusal
        assert '"Default":"settings.yaml"' in run("diff", "--app", "cdk.out", "platform-guard")
        assert deployed() == before

        # With `--parameters`, the update passes the guard and then fails on the resource `Fails`. The
        # rollback restores the guard's old value, so the next deployment is refused again.
        on_purpose = ["--exclusively", "platform-etcd", "--parameters", "Settings=none"]
        assert "UPDATE_ROLLBACK_COMPLETE" in deploy(*on_purpose, succeeds=False)
        assert "--parameters Settings=none" in deploy("--exclusively", "platform-etcd", succeeds=False)

        (tmp_path / "new.yaml").write_text(
            "etcd: {members: 5, clients: [default, orders], enforce_access: false}"
        )
        synth("-c", "settings=new.yaml")
        deploy("--all", "--parameters", "Settings=new.yaml")
        updated = read_outputs()["platform-etcd"]
        assert members() == 5
        assert not protected()
        assert {key for key in etcd if etcd[key] != updated[key]} == {key for key in etcd if "Digest" in key}
        assert secrets.get_secret_value(SecretId=secret)["SecretString"] == "a certificate"

        run("destroy", "--app", "cdk.out", "--all", "--force")
        left = aws.client("cloudformation").describe_stacks()["Stacks"]
        assert not STACKS & {
            stack["StackName"] for stack in left if stack["StackStatus"] != "DELETE_COMPLETE"
        }
        assert s3.get_object(Bucket=etcd["Vault"], Key="backup")["Body"].read() == b"data"
        assert "s3:DeleteObjectVersion" in s3.get_bucket_policy(Bucket=etcd["Vault"])["Policy"]
        kms = aws.client("kms")
        keys = [kms.describe_key(KeyId=key["KeyId"])["KeyMetadata"] for key in kms.list_keys()["Keys"]]
        assert [key["KeyState"] for key in keys if key["KeyUsage"] == "SIGN_VERIFY"] == ["Enabled"] * 2


def read_across_regions(path, outputs):
    """Replaces each Fn::GetStackOutput in a template file with its value.

    ministack's own implementation of that function ignores the region.
    """

    def evaluated(value):
        call = value.get("Fn::GetStackOutput")
        return outputs(call["StackName"], call["Region"])[call["OutputName"]] if call else value

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=evaluated)))


@pytest.mark.drill
def test_a_replica_is_added_moved_and_removed_and_its_region_can_take_over(tmp_path):
    with emulator(tmp_path) as aws:

        def run(*arguments, **environment):
            return cdk(*arguments, folder=tmp_path, environment=aws.environment() | environment)

        def synth(*context, **environment):
            options = [f"--context={each}" for each in ("settings=dev.yaml", *context)]
            run("synth", "--app", APP, *options, **environment)
            leave_out(tmp_path / "cdk.out")

        def outputs(name, region):
            session = boto3.Session("test", "test", region_name=region)
            found = session.client("cloudformation", endpoint_url=aws.url).describe_stacks(StackName=name)
            return {each["OutputKey"]: each["OutputValue"] for each in found["Stacks"][0]["Outputs"]}

        def deploy(replica_region=None):
            settings = example("etcd-only") | {"region": "us-east-1"}
            settings["network"] = {"zones": [f"us-east-1{letter}" for letter in "abc"]}
            settings["etcd"]["replica_region"] = replica_region
            (tmp_path / "dev.yaml").write_text(json.dumps(settings))
            synth()
            if replica_region:
                run("deploy", "--app", "cdk.out", "dev-etcd-replica", "--require-approval=never")
            read_across_regions(tmp_path / "cdk.out/dev-etcd.template.json", outputs)
            run("deploy", "--app", "cdk.out", "--all", "--require-approval=never")
            return outputs("dev-etcd", "us-east-1")["Vault"]

        def replicas_of(vault):
            """Returns the buckets to which the IAM policies let S3 replicate the vault."""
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

        replica = outputs("dev-etcd-replica", "eu-west-1")
        for path in STORED_VAULT.rglob("*.*"):
            aws.client("s3").upload_file(path, replica["Vault"], str(path.relative_to(STORED_VAULT)))
        with without_region(aws, "us-east-1") as (url, dropped):
            outage = {"AWS_ENDPOINT_URL": url, "AWS_REGION": "eu-west-1"}
            where = ("--stack", "dev-etcd-replica", "--region", "eu-west-1")
            assert "at revision 5" in command.run(aws, "export", *where, tmp_path / "last.db", **outage)
            synth("region=eu-west-1", "etcd.replica_region=null", "network.zones=", **outage)
            run("deploy", "--app", "cdk.out", "--all", "--require-approval=never", **outage)
        assert dropped == []
        assert "us-east-1" not in (tmp_path / "cdk.out/dev-etcd.template.json").read_text()
        assert outputs("dev-etcd", "eu-west-1")["Vault"] not in (vault, replica["Vault"])
        assert outputs("dev-etcd-replica", "eu-west-1") == replica

        assert deploy() == vault
        assert replicas_of(vault) == []
        assert aws.client("s3").get_object(Bucket=vault, Key="backup")["Body"].read() == b"data"
