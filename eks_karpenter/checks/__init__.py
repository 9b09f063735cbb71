"""Checks at synth on every manifest and Helm chart of an app. Call `add_checks(app)` once."""

from collections.abc import Iterator
from pathlib import Path

from aws_cdk import App, Validations

from eks_karpenter.checks.assembly import Assembly
from eks_karpenter.checks.rules import findings
from etcd_agent.common.validator import Validator, Violation


def add_checks(app: App) -> None:
    """Makes synth fail on what would otherwise fail, hang or leak during a deployment."""
    Validations.of(app).add_plugins(Validator("Kubernetes", _violations))


def _violations(templates: list[Path]) -> Iterator[Violation]:
    """Reads the finished templates: they hold the real dependencies, and cost no calls into Node."""
    for folder in sorted({path.parent for path in templates}):  # One for each stage.
        for finding in findings(Assembly(folder)):
            resource = finding.resource
            yield Violation(finding.rule, finding.message, resource.template.path, resource.logical_id)
