"""Wraps a function that checks templates as a CDK policy validation plugin."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import jsii
from aws_cdk import (
    IPolicyValidationContext,
    IPolicyValidationPlugin,
    PolicyValidationPluginReport,
    PolicyViolatingResource,
    PolicyViolation,
)


class Violation(NamedTuple):
    rule: str
    message: str
    template: Path
    logical_id: str


@jsii.implements(IPolicyValidationPlugin)
class Validator:
    """A plugin that fails synth if `check` finds a violation in the app's finished templates."""

    def __init__(self, name: str, check: Callable[[list[Path]], Iterable[Violation]]) -> None:
        self._name, self._check = name, check

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> None:
        return None

    @property
    def rule_ids(self) -> None:
        return None

    def validate(self, context: IPolicyValidationContext) -> PolicyValidationPluginReport:
        violations = [
            PolicyViolation(
                rule_name=rule,
                description=message,
                severity="error",
                violating_resources=[
                    PolicyViolatingResource(
                        template_path=str(template), resource_logical_id=logical_id, locations=["Properties"]
                    )
                ],
            )
            for rule, message, template, logical_id in self._check(list(map(Path, context.template_paths)))
        ]
        return PolicyValidationPluginReport(success=not violations, violations=violations)
