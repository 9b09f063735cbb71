"""Synth-time checks of every manifest and Helm chart in an app. Call `add_checks(app)` once."""

from collections.abc import Iterator
from pathlib import Path

from aws_cdk import App, Validations

from eks_karpenter.checks.assembly import Assembly
from eks_karpenter.checks.rules import findings
from etcd_agent.common.validator import Validator, Violation


def add_checks(app: App) -> None:
    """Makes synth fail on manifests and charts that would fail, hang or leak a secret when deployed."""
    Validations.of(app).add_plugins(Validator("Kubernetes", _violations))


def _violations(templates: list[Path]) -> Iterator[Violation]:
    """Yields the rule violations in the synthesized templates.

    Unlike the construct tree, the templates hold the final dependencies, and reading them needs no calls into
    CDK's Node.js process.
    """
    for folder in sorted({path.parent for path in templates}):  # Each CDK stage has its own folder.
        for finding in findings(Assembly(folder)):
            resource = finding.resource
            yield Violation(finding.rule, finding.message, resource.template.path, resource.logical_id)
