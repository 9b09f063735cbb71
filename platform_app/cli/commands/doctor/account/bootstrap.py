"""Checks that `cdk bootstrap` has run, in a recent enough version, in each region that has a stack."""

import re

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.deploying.account import Account

# Captures a custom qualifier from the name of the bootstrap's version parameter. CDK's default qualifier,
# hnb659fds, does not match, because `cdk bootstrap` needs no `--qualifier` for it.
CUSTOM_QUALIFIER = re.compile(r"/cdk-bootstrap/(?!hnb659fds/)([\w-]+)/version")


def check_bootstrap(deployment: Deployment) -> Results:
    account = deployment.account
    needed: dict[tuple[str, str], int] = {}
    for stack in deployment.stacks:
        if stack.bootstrap_parameter:
            place = (deployment.region(stack), stack.bootstrap_parameter)
            needed[place] = max(needed.get(place, 0), stack.bootstrap_version)
    for (region, parameter), version in needed.items():
        yield from attempt(_check_region(account, region, parameter, version))


def _check_region(account: Account, region: str, parameter: str, needed: int) -> Results:
    custom = CUSTOM_QUALIFIER.fullmatch(parameter)
    qualifier = f" --qualifier {custom[1]}" if custom else ""
    cure = f"Run `cdk bootstrap aws://{account.id}/{region}{qualifier}`."
    ssm = account.client("ssm", region)
    try:
        version = int(ssm.get_parameter(Name=parameter)["Parameter"]["Value"])
    except ssm.exceptions.ParameterNotFound:
        yield Problem(f"{region} is not bootstrapped for CDK.", cure)
        return
    if version < needed:
        yield Problem(f"The bootstrap in {region} is of version {version}, and CDK needs {needed}.", cure)
