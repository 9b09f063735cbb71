"""The settings of one EKS add-on, and of one Helm chart."""

from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from eks_karpenter.settings import placeholders, vpc_cni
from eks_karpenter.settings.charts import COREDNS, KARPENTER, KARPENTER_CRDS
from eks_karpenter.settings.roles import Role, ServiceAccountName
from eks_karpenter.settings.values import Name, PassedValues, Values, leaves
from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import NEEDED_AT_SYNTH, OR_TOKEN, TEXT_TOKEN, is_token
from etcd_agent.common.values import Text, matching

BUILT_IN_ADDONS = ("vpc-cni", "kube-proxy")
EBS_DRIVER = "aws-ebs-csi-driver"
POD_IDENTITY_AGENT = "eks-pod-identity-agent"
PREREQUISITES = {"adot": "cert-manager"}
"""Maps an add-on to the add-on or chart that must be installed before it."""


class KnownRole(NamedTuple):
    """The IAM role that the platform always creates for an add-on."""

    service_account: str
    aws_policies: dict[str, str]


KNOWN_ROLES = {
    EBS_DRIVER: KnownRole(
        "ebs-csi-controller-sa",
        {"AmazonEBSCSIDriverPolicyV2": "AWS keeps this policy in step with what its EBS driver needs."},
    )
}


def _deployable(values: Values) -> Values:
    placeholders.check(values)
    return values


def _check_repository(repository: object, check: ValidatorFunctionWrapHandler) -> object:
    """Validates a repository's address that may contain CDK tokens.

    Synth needs to read the scheme, and the chart's name at the end of an oci:// address. Any other part may
    be a token.
    """
    if not (isinstance(repository, str) and is_token(repository)):
        return check(repository)
    check(TEXT_TOKEN.sub("0", repository) if "://" in repository else repository)
    if repository.startswith("oci://") and is_token(repository.rpartition("/")[2]):
        raise ValueError(NEEDED_AT_SYNTH)
    return repository


AddonName = Annotated[Text, matching(r"[a-z0-9][-\w]{0,99}", "an add-on's name, such as metrics-server")]
AddonVersion = Annotated[
    Text, matching(r"v\d+\.\d+\.\d+[-.\w]*-eksbuild\.\w+", "a version such as v1.2.3-eksbuild.1"), OR_TOKEN
]
ReleaseName = Annotated[Name, Field(max_length=53)]
ChartName = Annotated[Text, matching(r"[A-Za-z0-9][-.\w]*", "a chart's name, without its repository's")]
ChartVersion = Annotated[
    Text, matching(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", "an exact version, such as 1.2.3"), OR_TOKEN
]
Repository = Annotated[
    Text,
    matching(
        r"https://[-.\w]+(:\d+)?(/[-.~%+\w]+)*/?|oci://[-.\w]+(:\d+)?(/[-.\w]+)+",
        "an https:// repository, or the oci:// address of a chart, with no tag or password",
    ),
    WrapValidator(_check_repository),
]


class AddonRole(Role):
    service_account: ServiceAccountName | None = None  # type: ignore[assignment]
    """The add-on's service account. `aws-ebs-csi-driver` has a default."""
    namespace: Name = "kube-system"
    """The service account's namespace."""


class Addon(Section):
    version: AddonVersion | None = None
    """The add-on's version. If unset, EKS installs its default and never upgrades it."""
    configuration: Annotated[PassedValues, AfterValidator(_deployable)] = Field(default={})
    """The add-on's configuration values."""
    role: AddonRole | None = None
    """An IAM role for the add-on. `aws-ebs-csi-driver` always has a role, which this setting extends."""
    after_chart: ReleaseName | None = None
    """A release in `eks.charts` to install first."""


class HelmRelease(Section):
    repository: Repository
    """An `https://` repository, or the chart's whole `oci://` address."""
    chart: ChartName | None = None
    """The chart's name, if it differs from the release's."""
    version: ChartVersion
    """The chart's exact version."""
    namespace: Name = "kube-system"
    """The release's namespace, created if missing."""
    values: Annotated[PassedValues, AfterValidator(_deployable)] = Field(default={})
    """Helm values, which may hold [placeholders](addons.md#placeholders)."""
    role: Role | None = None
    """An IAM role for one of the chart's service accounts. Give it to the chart as `${platform.role_arn}`."""

    def chart_name(self, release: str) -> str:
        """Returns the last part of an oci:// address, or else `chart`, or else the release's name."""
        is_oci = self.repository.startswith("oci://")
        return self.repository.rpartition("/")[2] if is_oci else self.chart or release

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.chart and self.chart != self.chart_name(self.chart):
            raise ValueError(f"an oci:// address ends with its chart: use {self.repository}/{self.chart}")
        names_role = "role_arn" in placeholders.used_in(self.values)
        if names_role and not self.role:
            raise ValueError("its values name ${platform.role_arn}: add a `role`")
        if self.role and not names_role:
            raise ValueError(
                "no pod would get its role: in `values`, annotate the service account with "
                "`eks.amazonaws.com/role-arn: ${platform.role_arn}`"
            )
        account = self.values.get("serviceAccount")
        if self.role and isinstance(account, dict) and "role_arn" in placeholders.used_in(account):
            name = account.get("name")
            differs = name and name != self.role.service_account
            # A name with a placeholder or a token cannot be compared until the deployment.
            if differs and not (placeholders.used_in(name) or is_token(name)):
                raise ValueError(f"set role.service_account to {name}, as values.serviceAccount.name is")
        return self


def check_addons(addons: dict[str, Addon]) -> dict[str, Addon]:
    """Returns the add-ons, with `vpc-cni`'s values in the types that EKS wants. Raises ValueError."""
    for name, addon in addons.items():
        if name == COREDNS.name:
            raise ValueError("remove coredns: it is installed as a chart, which takes eks.coredns_values")
        if addon.role and name in BUILT_IN_ADDONS:
            # EKS cannot unbind a role from an add-on. If the setting were removed later, the add-on would
            # keep using a deleted role, and pods would have no network.
            raise ValueError(f"remove {name}.role: this add-on uses the nodes' role")
        if addon.after_chart and name in BUILT_IN_ADDONS:
            raise ValueError(f"remove {name}.after_chart: no chart's pods can run without this add-on")
        if addon.role and not addon.role.service_account and name not in KNOWN_ROLES:
            raise ValueError(f"add {name}.role.service_account: the name that the add-on's manual gives")
        if "role_arn" in placeholders.used_in(addon.configuration):
            raise ValueError(f"remove ${{platform.role_arn}} from {name}: EKS gives an add-on its role")
    if cni := addons.get("vpc-cni"):
        # Synth reads these variables to set each pool's maxPods, so they cannot be tokens.
        if any(map(is_token, leaves(cni.configuration.get("env")))):
            raise ValueError(f"each value in vpc-cni.configuration.env {NEEDED_AT_SYNTH}")
        configuration = vpc_cni.with_schema_types(cni.configuration)
        return addons | {"vpc-cni": cni.model_copy(update={"configuration": configuration})}
    return addons


def check_charts(charts: dict[str, HelmRelease]) -> dict[str, HelmRelease]:
    for chart in (COREDNS, KARPENTER, KARPENTER_CRDS):
        if chart.name in charts:
            raise ValueError(f"remove or rename {chart.name}: the platform has a release of that name")
    return charts
