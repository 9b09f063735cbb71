"""Tests that the real CDK CLI looks up a VPC in ministack, and that the app chooses among its subnets."""

import json

import pytest

from tests.deploy.cli import APP, WITH_VALIDATOR, cdk, doctor
from tests.support.aws import emulator
from tests.support.synth import only
from tests.support.tools import ROOT


@pytest.mark.drill
def test_subnets_that_are_added_and_looked_up_change_no_resource(tmp_path):
    with emulator(tmp_path) as aws:
        ec2 = aws.client("ec2")
        vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]

        def add(zones, first):
            made = [
                ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.9.{n}.0/24", AvailabilityZone=f"us-east-1{zone}")
                for n, zone in enumerate(zones, first)
            ]
            ids = [each["Subnet"]["SubnetId"] for each in made]
            ec2.create_tags(Resources=ids, Tags=[{"Key": "aws-cdk:subnet-type", "Value": "Private"}])
            return ids

        def synth(*settings, **environment):
            context = [f"settings={ROOT}/examples/etcd-only.yaml", f"network.vpc_id={vpc}", *settings]
            arguments = ["synth", "--app", APP, *(f"--context={each}" for each in context)]
            output = cdk(*arguments, folder=tmp_path, environment=aws.environment() | environment)
            return output, json.loads((tmp_path / "cdk.out/dev-etcd.template.json").read_text())

        ids = add("abbc", first=0)
        settings = [f"-csettings={ROOT}/examples/etcd-only.yaml", f"-cnetwork.vpc_id={vpc}"]
        report = doctor(aws, *settings, folder=tmp_path)
        assert "passed    Synth" in report and "passed    Free addresses" in report
        assert not list(tmp_path.glob("cdk.*")), "doctor saves neither its lookup nor its templates"
        output, before = synth()
        service = only(before, "AWS::ECS::Service")
        used = service["NetworkConfiguration"]["AwsvpcConfiguration"]["Subnets"]
        assert sorted(used) == sorted(ids)
        assert f"subnet_ids: [{', '.join(used)}]" in output

        (added,) = add("a", first=4)
        cdk("context", "--clear", folder=tmp_path)
        _, after = synth(f"network.subnet_ids={','.join(reversed(used))}", **WITH_VALIDATOR)
        assert added in (tmp_path / "cdk.context.json").read_text()
        assert after["Resources"] == before["Resources"]
        assert after["Parameters"]["NetworkSubnetIds"] == before["Parameters"]["NetworkSubnetIds"]
