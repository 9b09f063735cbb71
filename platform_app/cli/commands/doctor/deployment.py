"""What the checks know: the settings, the synthesized stacks and the account."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.asking import NotMade
from platform_app.cli.vault.cluster import describe_stack
from platform_app.settings import Settings

GONE = ("CREATE_FAILED", "DELETE_COMPLETE", "DELETE_SKIPPED")


@dataclass
class DeployedStack:
    cloudformation: Any
    description: dict[str, Any]
    """As DescribeStacks gives it."""

    @cached_property
    def physical_ids(self) -> dict[str, str]:
        """Of each resource that the stack has now, by logical id."""
        pages = self.cloudformation.get_paginator("list_stack_resources").paginate(StackName=self._id)
        return {
            each["LogicalResourceId"]: each["PhysicalResourceId"]
            for page in pages
            for each in page.get("StackResourceSummaries", [])
            if each["ResourceStatus"] not in GONE and "PhysicalResourceId" in each
        }

    @cached_property
    def template(self) -> Template:
        body = self.cloudformation.get_template(StackName=self._id)["TemplateBody"]
        # botocore has parsed a template in JSON. Any other is not from CDK.
        return Template(body if isinstance(body, dict) else {})

    @property
    def _id(self) -> str:
        return str(self.description["StackId"])


class Deployment:
    def __init__(self, settings: Settings, account: Account | None, stacks: Sequence[Stack] | None) -> None:
        """Without `account` or `stacks`, each check that needs it is not made."""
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
        """Those that `cdk deploy --all` deploys to this account, the user's own too."""
        if self._stacks is None:
            raise NotMade("It needs the synthesized stacks.")
        return self._stacks

    def stack(self, part: str) -> Stack | None:
        """The platform's stack `<name>-<part>`, if the settings enable it."""
        return next((each for each in self.stacks if each.name == f"{self.settings.name}-{part}"), None)

    def region(self, stack: Stack) -> str:
        return stack.region or self.account.region

    def deployed(self, stack: Stack) -> DeployedStack | None:
        key = (stack.name, self.region(stack))
        if key not in self._deployed:
            self._deployed[key] = self._describe(*key)
        return self._deployed[key]

    def to_create(self, kind: str) -> Iterator[tuple[Stack, dict[str, Any]]]:
        """The stack and the properties of each resource of this type that is not deployed yet.

        Only CloudFormation knows whether it creates a resource that has a condition, so those are left out.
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
