"""Tests that imports point one way, which lets each stack package be used without the others."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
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


def test_no_test_imports_from_another():
    graph = imports("tests")
    assert "tests.support.tools" in graph[__name__]
    assert not {name for names in graph.values() for name in names if ".test_" in name}


def imports(package):
    """Maps each module in a package to the modules of that package that it imports, even only for typing."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / package).rglob("*.py")
    }

    def imported(node):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            return [name if name in paths else node.module for name in names]
        return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []

    return {
        module: {name for node in ast.walk(ast.parse(path.read_text())) for name in imported(node)} & {*paths}
        for module, path in paths.items()
    }


def test_no_modules_of_the_eks_package_import_each_other_in_a_circle():
    graph = imports("eks_karpenter")
    assert "eks_karpenter.settings.pools.specs" in graph["eks_karpenter.settings.pools.model"]
    TopologicalSorter(graph).prepare()  # Raises a CycleError that lists the modules in a cycle.


def test_the_checks_read_the_app_and_no_construct_imports_them():
    users = {
        module
        for module, names in imports("eks_karpenter").items()
        if not module.startswith("eks_karpenter.checks")
        and any(name.startswith("eks_karpenter.checks") for name in names)
    }
    assert users == {"eks_karpenter"}, "only the package's top offers add_checks"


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
