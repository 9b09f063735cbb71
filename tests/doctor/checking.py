"""Runs one of doctor's checks on real templates, against the fake AWS."""

import json
from datetime import UTC, datetime

from platform_app.cli.commands.doctor.assembly import read_stacks
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, attempt
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.not_made import NotMade
from platform_app.settings import Settings
from tests.doctor.aws import ACCOUNT, Aws, Refusal
from tests.support.synth import synthesize

THEN = datetime(2026, 1, 1, tzinfo=UTC)


def synthesized(settings=None):
    """Returns the stacks that these settings synthesize.

    Each new value of `settings` costs a slow synth, so prefer editing a copy of a template.
    """
    return read_stacks(synthesize(settings).folder)


def new_account(region="eu-west-1"):
    """Returns a fake account with no stacks. `deploy` adds stacks to it."""
    aws = Aws(region)
    aws.stacks = {}
    answer_for_stacks(aws, region)
    return aws


def answer_for_stacks(aws, region):
    def about(part):
        def answer(StackName):
            name = StackName.split("/")[1] if StackName.startswith("arn:") else StackName
            if (name, region) not in aws.stacks:
                raise Refusal("ValidationError", f"Stack with id {StackName} does not exist")
            return aws.stacks[name, region][part]

        return answer

    for call in ("describe_stacks", "list_stack_resources", "get_template"):
        aws.answer(f"cloudformation.{call}", about(call), region)


def deploy(aws, stacks, status="CREATE_COMPLETE", resource_status="CREATE_COMPLETE"):
    """Adds the stacks to the fake account.

    Each parameter has its default value, and each resource's physical id is its logical id.
    """
    for stack in stacks:
        region = stack.region or aws.region
        answer_for_stacks(aws, region)
        description = {
            "StackName": stack.name,
            "StackId": f"arn:aws:cloudformation:{region}:{ACCOUNT}:stack/{stack.name}/1",
            "CreationTime": THEN,
            "StackStatus": status,
            "Parameters": [
                {"ParameterKey": name, "ParameterValue": parameter["Default"]}
                for name, parameter in stack.template.get("Parameters", {}).items()
            ],
        }
        resources = [
            {
                "LogicalResourceId": name,
                "PhysicalResourceId": name,
                "ResourceType": resource["Type"],
                "LastUpdatedTimestamp": THEN,
                "ResourceStatus": resource_status,
            }
            for name, resource in stack.template["Resources"].items()
        ]
        aws.stacks[stack.name, region] = {
            "describe_stacks": {"Stacks": [description]},
            "list_stack_resources": {"StackResourceSummaries": resources},
            "get_template": {"TemplateBody": json.dumps(stack.template)},
        }


class Found(list):
    """The results of a check, with properties that give the texts of each kind of result."""

    def _texts(self, kind):
        return [f"{each.what} {each.cure}" for each in self if isinstance(each, kind)]

    @property
    def problems(self):
        return self._texts(Problem)

    @property
    def cautions(self):
        return self._texts(Caution)

    @property
    def not_made(self):
        return [str(each) for each in self if isinstance(each, NotMade)]


def run(check, aws, settings=None, stacks=None):
    """Runs the check and returns its results, which are empty if it passed.

    If `stacks` is None, a check that needs the synthesized stacks gives NotMade.
    """
    account = Account.of(aws.session, aws.region)
    return Found(attempt(check(Deployment(Settings.model_validate(settings or {}), account, stacks))))
