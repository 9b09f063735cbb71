"""Whether `cdk bootstrap` has run in each region that a stack goes to."""

import re

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.deploying.account import Account

# The default qualifier needs no option.
WITH_OWN_QUALIFIER = re.compile(r"/cdk-bootstrap/(?!hnb659fds/)([\w-]+)/version")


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
    qualifier = f" --qualifier {own[1]}" if (own := WITH_OWN_QUALIFIER.fullmatch(parameter)) else ""
    cure = f"Run `cdk bootstrap aws://{account.id}/{region}{qualifier}`."
    ssm = account.client("ssm", region)
    try:
        version = int(ssm.get_parameter(Name=parameter)["Parameter"]["Value"])
    except ssm.exceptions.ParameterNotFound:
        yield Problem(f"{region} is not bootstrapped for CDK.", cure)
        return
    if version < needed:
        yield Problem(f"The bootstrap in {region} is of version {version}, and CDK needs {needed}.", cure)
