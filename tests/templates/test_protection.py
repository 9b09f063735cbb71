"""Tests that `protect` and a permissions boundary apply to every stack, including a user's own."""

import json

import pytest
from aws_cdk import aws_iam as iam

from platform_app.app import build
from platform_app.settings.loading import load
from tests.support.intrinsics import resolve
from tests.support.synth import assemble, new_app, only, resources, synthesize
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def production():
    app = new_app(
        {
            "settings": str(ROOT / "examples/production.yaml"),
            "compliance.packs": "",
            "@aws-cdk/core:permissionsBoundary": {"name": "Boundary"},
        }
    )
    platform = build(app, load(app.node.get_all_context()))
    iam.Role(platform.stack("mine", "A user's"), "Role", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com"))
    return assemble(app)


def protected(assembly):
    artifacts = json.loads((assembly.folder / "manifest.json").read_text())["artifacts"]
    return {
        name
        for name, artifact in artifacts.items()
        if artifact.get("properties", {}).get("terminationProtection")
    }


def test_the_production_example_protects_every_stack_and_the_cluster(production):
    parts = ("guard", "network", "etcd", "etcd-replica", "eks", "contiv", "mine")
    assert protected(production) == {f"prod-{part}" for part in parts}
    assert only(production.templates["eks"], "AWS::EKS::Cluster")["DeletionProtection"] is True


def test_nothing_is_protected_by_default():
    assert not protected(synthesize())
    assert not only(synthesize().templates["eks"], "AWS::EKS::Cluster").get("DeletionProtection")


def test_every_role_gets_the_permissions_boundary(production):
    roles = {
        name: role
        for template in production.templates.values()
        for name, role in resources(template, "AWS::IAM::Role").items()
    }
    assert any("CustomResourceProviderRole" in name for name in roles)
    boundaries = {name: resolve(role.get("PermissionsBoundary"), None) for name, role in roles.items()}
    assert boundaries == dict.fromkeys(roles, "arn:aws:iam::111122223333:policy/Boundary")
