"""Reads the etcd stack's template."""

import re

from tests.support.intrinsics import resolve
from tests.support.synth import ETCD_ONLY, only, resources, synthesize


def stack(**etcd):
    return synthesize(ETCD_ONLY | {"etcd": etcd}).templates["etcd"]


def named(value):
    """Returns the value with each reference replaced by its logical id, without the id's hash suffix."""
    return resolve(value, lambda name, _: re.sub("[0-9A-F]{8}$", "", name))


def container(template):
    (found,) = only(template, "AWS::ECS::TaskDefinition")["ContainerDefinitions"]
    return found


def environment(template):
    return {variable["Name"]: variable["Value"] for variable in named(container(template)["Environment"])}


def allowed(template, role):
    """Returns the resources that a role may act on, by IAM action.

    `role` is the task definition's property that names the role, such as "TaskRoleArn".
    """
    name = only(template, "AWS::ECS::TaskDefinition")[role]["Fn::GetAtt"][0]
    assert not resources(template, "AWS::IAM::Policy")
    listed = template["Resources"][name]["Properties"]["ManagedPolicyArns"]
    return {
        action: named(statement["Resource"])
        for id, policy in resources(template, "AWS::IAM::ManagedPolicy").items()
        if {"Ref": id} in listed or {"Ref": name} in policy.get("Roles", [])
        for statement in policy["PolicyDocument"]["Statement"]
        for action in ([statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"])
    }
