"""Imports point one way, which is what lets each package be used without the others."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

from tests.support.tools import ROOT

STACK_PACKAGES = {"etcd_fargate", "eks_karpenter", "contiv_etcd"}
FORBIDDEN = {
    **{package: STACK_PACKAGES - {package} | {"platform_app"} for package in sorted(STACK_PACKAGES)},
    "etcd_agent": STACK_PACKAGES | {"platform_app"},
    "etcd_agent/runtime": {"aws_cdk", "constructs", "jsii"},
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_package_imports_only_from_below(folder):
    source = "\n".join(path.read_text() for path in (ROOT / folder).rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE))
    assert imported
    assert not imported & FORBIDDEN[folder]


@pytest.mark.parametrize("package", sorted(STACK_PACKAGES | {"platform_app"}))
def test_a_package_offers_its_public_names_at_the_top(package):
    module = import_module(package)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__ != []
    assert not hasattr(module, "Missing")


def test_the_settings_the_command_and_the_proxy_load_without_cdk():
    script = """
import sys, contiv_etcd.proxy.supervisor, platform_app.cli.main
from etcd_fargate import EtcdSettings
from platform_app import Settings
sys.exit("jsii" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
