"""The checks that every synth must pass, besides CDK's own template validator."""

from collections.abc import Callable

import cdk_nag
from aws_cdk import App, Validations

from eks_karpenter.checks import add_checks
from etcd_agent.common.validator import Validator
from platform_app.eks_rules import eks_violations
from platform_app.settings import ComplianceSettings

PACKS: dict[str, Callable[[App], cdk_nag.NagPack]] = {
    "nist-800-53-r5": cdk_nag.NIST80053R5Checks,
    "hipaa": cdk_nag.HIPAASecurityChecks,
    "pci-dss": cdk_nag.PCIDSS321Checks,
}


def enforce(app: App, settings: ComplianceSettings) -> None:
    packs = [PACKS[name](app) for name in settings.packs]
    Validations.of(app).add_plugins(
        cdk_nag.AwsSolutionsChecks(app), Validator("AwsSolutions", eks_violations), *packs
    )
    add_checks(app)
