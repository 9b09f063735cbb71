"""Checks the add-ons' names, versions and configurations against what EKS offers."""

import json
from typing import Any

from eks_karpenter.settings import Addon, placeholders
from eks_karpenter.settings.addons import BUILT_IN_ADDONS
from etcd_agent.common.spelling import closest
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.eks.addon_schema import schema_problems
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made

Description = dict[str, Any]

VERSIONS_SHOWN = 5
DUMMY_VPC_ID = "vpc-0123456789abcdef0"
"""A dummy id that fills the `vpc_id` placeholder when the network stack creates the VPC."""


def check_addons(deployment: Deployment) -> Results:
    account, eks = deployment.account, deployment.settings.eks
    listing = account.list_all("eks", "describe_addon_versions", "addons", kubernetesVersion=eks.version)
    offered = {offer["addonName"]: offer for offer in listing}
    if not offered:
        raise NotMade(f"EKS lists no add-ons for Kubernetes {eks.version} in {account.region}.")
    names = dict.fromkeys([*BUILT_IN_ADDONS, *eks.addons])
    try:
        with aws_errors_as_not_made():
            running = {name: _running(deployment, name) for name in names}
        knows_installed = True
    except NotMade as reason:
        yield reason
        running = {}
        knows_installed = False
    for name in names:
        for result in attempt(_check_addon(deployment, name, offered, running.get(name))):
            if isinstance(result, Problem) and not knows_installed:
                # The add-on may already be installed, and an installed add-on can keep a version that EKS no
                # longer offers. So the deployment might still succeed.
                result = Caution(result.what, result.cure)
            yield result


def check_addons_are_not_installed(deployment: Deployment) -> Results:
    """Checks that the cluster does not already have an add-on that the EKS stack would create.

    EKS refuses to create the add-on a second time, and CloudFormation does not adopt the existing one.
    """
    stack = deployment.stack("eks")
    cluster = deployment.settings.name
    if not stack or not deployment.deployed(stack):
        return
    for owner, properties in deployment.to_create("AWS::EKS::Addon"):
        name = properties["AddonName"]
        if owner is stack and isinstance(name, str) and _running(deployment, name):
            yield Problem(
                f"The stack {stack.name} would create the add-on {name}, which the cluster already has.",
                f"If your app installed it, undo the change to eks.addons.{name}. If you installed it by "
                f"hand, run `aws eks delete-addon --cluster-name {cluster} --addon-name {name} --preserve "
                f"--region {deployment.account.region}`, which leaves its pods running.",
            )


def _running(deployment: Deployment, name: str) -> Description | None:
    """Returns the description of the add-on as installed in the cluster, or None if it is not installed."""
    eks = deployment.account.client("eks")
    try:
        return dict(eks.describe_addon(clusterName=deployment.settings.name, addonName=name)["addon"])
    except eks.exceptions.ResourceNotFoundException:  # The cluster or the add-on does not exist yet.
        return None


def _check_addon(
    deployment: Deployment, name: str, offered: dict[str, Description], running: Description | None
) -> Results:
    eks, region = deployment.settings.eks, deployment.account.region
    addon = eks.addons.get(name, Addon())
    where = f"for Kubernetes {eks.version} in {region}"
    offer = offered.get(name, {})
    versions = [entry["addonVersion"] for entry in offer.get("addonVersions", [])]
    default = _default_version(offer, eks.version)
    installed = running["addonVersion"] if running else None
    version = addon.version or installed or default
    if not versions:
        kind = Caution if installed and version == installed else Problem
        yield kind(f"EKS offers no add-on {name} {where}.", _name_cure(deployment, name, list(offered)))
    elif not version:
        raise NotMade(f"EKS names no default version of {name} {where}: set eks.addons.{name}.version.")
    elif version not in versions:
        cure = _version_cure(name, versions, default)
        if version == installed:
            yield Caution(f"The cluster runs {name} {version}, which EKS does not offer {where}.", cure)
        else:
            yield Problem(f"EKS does not offer {name} {version} {where}.", cure)
    if not running and (product := offer.get("marketplaceInformation", {}).get("productUrl")):
        yield Caution(
            f"EKS installs {name} only if the account subscribes to it in AWS Marketplace.",
            f"If it does not yet, subscribe at <{product}>.",
        )
    if name in eks.addons and version and version in (installed, *versions):
        yield from _check_configuration(deployment, name, version, running)


def _default_version(offer: Description, kubernetes_version: str) -> str | None:
    defaults = (
        version["addonVersion"]
        for version in offer.get("addonVersions", [])
        for compatibility in version.get("compatibilities", [])
        if compatibility.get("clusterVersion") == kubernetes_version and compatibility.get("defaultVersion")
    )
    return next(defaults, None)


def _name_cure(deployment: Deployment, name: str, offered: list[str]) -> str:
    if name in BUILT_IN_ADDONS:
        return "Every cluster needs this add-on, so choose another eks.version."
    if meant := closest(name, offered):
        return f"Remove eks.addons.{name}, or rename it to {meant}."
    return (
        f"Remove eks.addons.{name}, or take a name from `aws eks describe-addon-versions "
        f"--kubernetes-version {deployment.settings.eks.version} --query 'addons[].addonName' "
        f"--region {deployment.account.region}`."
    )


def _version_cure(name: str, versions: list[str], default: str | None) -> str:
    others = [version for version in versions if version != default]
    choices = [f"{default} (the default)", *others] if default else others
    return f"Set eks.addons.{name}.version to an offered one, such as {', '.join(choices[:VERSIONS_SHOWN])}."


def _check_configuration(
    deployment: Deployment, name: str, version: str, running: Description | None
) -> Results:
    account, settings = deployment.account, deployment.settings
    facts = {
        "cluster_name": settings.name,
        "region": account.region,
        "account": account.id,
        "partition": account.partition,
        "vpc_id": settings.network.vpc_id or DUMMY_VPC_ID,
    }
    values = placeholders.to_json(settings.eks.addons[name].configuration, facts)
    if running and (running["addonVersion"], running.get("configurationValues")) == (version, values):
        return  # The add-on already runs with this version and configuration, so EKS accepts them.
    answer = account.client("eks").describe_addon_configuration(addonName=name, addonVersion=version)
    schema = answer.get("configurationSchema", "")
    configuration = json.loads(values)
    if schema.lstrip().startswith("{"):
        setting = f"eks.addons.{name}.configuration"
        yield from schema_problems(configuration, schema, setting=setting, addon=f"{name} {version}")
    elif configuration:
        raise NotMade(f"EKS has no schema for {name} {version}, which may take no configuration.")
