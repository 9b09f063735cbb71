"""The input of every check: the settings, the synthesized stacks and the account."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.not_made import NotMade
from platform_app.cli.vault.cluster import describe_stack
from platform_app.settings import Settings

# A stack lists resources with these statuses, but does not own them.
NOT_OWNED = ("CREATE_FAILED", "DELETE_COMPLETE", "DELETE_SKIPPED")


@dataclass
class DeployedStack:
    """A stack that exists in CloudFormation. Its resources and template are fetched on first use."""

    cloudformation: Any
    description: dict[str, Any]
    """The stack's entry in the response of DescribeStacks."""

    @cached_property
    def physical_ids(self) -> dict[str, str]:
        """Returns the physical id of each resource that the stack owns now, by logical id."""
        pages = self.cloudformation.get_paginator("list_stack_resources").paginate(StackName=self._id)
        return {
            resource["LogicalResourceId"]: resource["PhysicalResourceId"]
            for page in pages
            for resource in page.get("StackResourceSummaries", [])
            if resource["ResourceStatus"] not in NOT_OWNED and "PhysicalResourceId" in resource
        }

    @cached_property
    def template(self) -> Template:
        body = self.cloudformation.get_template(StackName=self._id)["TemplateBody"]
        # botocore parses a JSON template into a dict, and leaves a YAML template as text. CDK deploys only
        # JSON, so a YAML template is treated as empty.
        return Template(body if isinstance(body, dict) else {})

    @property
    def _id(self) -> str:
        return str(self.description["StackId"])


class Deployment:
    """The deployment that `doctor` checks.

    `account` is None if the credentials cannot be used, and `stacks` is None if the synth failed. The
    property of the same name then raises NotMade, which ends only the checks that read that property.
    """

    def __init__(self, settings: Settings, account: Account | None, stacks: Sequence[Stack] | None) -> None:
        self.settings = settings
        self._account, self._stacks = account, stacks
        self._deployed: dict[tuple[str, str], DeployedStack | None] = {}

    @property
    def account(self) -> Account:
        if self._account is None:
            raise NotMade("It needs credentials for the account.")
        return self._account

    @property
    def stacks(self) -> Sequence[Stack]:
        """Returns the stacks that `cdk deploy --all` deploys to this account, including the user's own."""
        if self._stacks is None:
            raise NotMade("It needs the synthesized stacks.")
        return self._stacks

    def stack(self, part: str) -> Stack | None:
        """Returns the synthesized stack `<name>-<part>`, or None if the app has no such stack."""
        return next((stack for stack in self.stacks if stack.name == f"{self.settings.name}-{part}"), None)

    def region(self, stack: Stack) -> str:
        return stack.region or self.account.region

    def deployed(self, stack: Stack) -> DeployedStack | None:
        """Returns the CloudFormation stack of the same name and region, in any state, or None."""
        key = (stack.name, self.region(stack))
        if key not in self._deployed:
            self._deployed[key] = self._describe(*key)
        return self._deployed[key]

    def to_create(self, kind: str) -> Iterator[tuple[Stack, dict[str, Any]]]:
        """Yields the stack and the properties of each resource of this type that is not deployed yet.

        Resources with a `Condition` are skipped, because only CloudFormation knows whether it will create
        them.
        """
        for stack in self.stacks:
            for logical_id, properties in stack.template.resources(kind).items():
                if "Condition" in stack.template["Resources"][logical_id]:
                    continue
                deployed = self.deployed(stack)
                if not deployed or logical_id not in deployed.physical_ids:
                    yield stack, properties

    def _describe(self, name: str, region: str) -> DeployedStack | None:
        cloudformation = self.account.client("cloudformation", region)
        description = describe_stack(cloudformation, name)
        return DeployedStack(cloudformation, description) if description else None
