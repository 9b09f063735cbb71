"""Checks that Karpenter will find an image for each node pool, by querying AWS as Karpenter does."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from eks_karpenter.settings import NodePool
from eks_karpenter.settings.pools import instances, specs
from eks_karpenter.settings.pools.requirements import ARCHITECTURE, requirement
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.amis import AL2023, BOTTLEROCKET, image_parameter, newest_alias
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made

# A pinned release that is older than this gets a caution, unless it is still the newest.
MAX_AGE_DAYS = 90
VARIANTS = {"g": "nvidia", "gr": "nvidia", "p": "nvidia", "inf": "neuron", "trn": "neuron"}
"""The image variant that each instance category needs. Any other category runs the standard variant."""
RELEASE_PAGES = {
    AL2023: "https://github.com/awslabs/amazon-eks-ami/releases",
    BOTTLEROCKET: "https://github.com/bottlerocket-os/bottlerocket/releases",
}


def check_node_images(deployment: Deployment) -> Results:
    account, eks = deployment.account, deployment.settings.eks
    for name, pool in eks.node_pools.items():
        if alias := specs.alias(pool):
            yield from attempt(_check_release(account, eks.version, name, pool, alias))
        else:
            yield from attempt(_check_own_images(account, name, pool))


def _check_release(account: Account, version: str, name: str, pool: NodePool, alias: str) -> Results:
    """Checks that the alias has an image for each of the pool's architectures, and is not outdated."""
    family, _, release = alias.partition("@")
    key = "class_spec.amiSelectorTerms[0].alias" if pool.class_spec.get("amiSelectorTerms") else "ami_alias"
    setting = f"eks.node_pools.{name}.{key}"
    images = {
        architecture: _first_parameter(
            account, [image_parameter(alias, version, architecture, variant) for variant in variants]
        )
        for architecture, variants in _variants(pool).items()
    }
    published = [image for image in images.values() if image]
    missing = " or ".join(architecture for architecture, image in images.items() if not image)
    is_pinned = release != "latest"
    if missing:
        newest = _newest(account, version, family)
        newest_differs = newest and is_pinned and not _same_release(newest, alias)
        yield Problem(
            f"{alias} has no {missing} image for Kubernetes {version} in {account.region}, so the node pool "
            f"{name} could launch no {missing} node.",
            _cure(setting, family, newest if newest_differs else None),
        )
    elif published and is_pinned:
        days = _age_in_days(alias, published[0])
        if days <= MAX_AGE_DAYS:
            return
        newest = _newest(account, version, family)
        if not (newest and _same_release(newest, alias)):
            yield Caution(
                f"The node pool {name} uses {alias}, which is {days} days old and lacks the patches since.",
                f"{_cure(setting, family, newest)} Karpenter then replaces the pool's nodes.",
            )


def _variants(pool: NodePool) -> dict[str, list[str]]:
    """Returns the image variants that the pool's instances run, for each architecture it can launch."""
    variants = {}
    for architecture in pool.node_architectures:
        narrowed = [*specs.requirements(pool), requirement(ARCHITECTURE, "In", architecture)]
        if kinds := instances.launchable(narrowed):
            names = {VARIANTS.get(kind.category, "standard") for kind in kinds}
            variants[architecture] = sorted(names, reverse=True)  # Reverse order puts "standard" first.
    return variants


def _first_parameter(account: Account, parameters: list[str]) -> dict[str, Any] | None:
    """Returns the first of these SSM parameters that exists, or None."""
    ssm = account.client("ssm")
    for name in parameters:
        try:
            return dict(ssm.get_parameter(Name=name)["Parameter"])
        except (ssm.exceptions.ParameterNotFound, ssm.exceptions.ParameterVersionNotFound):
            continue
    return None


def _age_in_days(alias: str, parameter: dict[str, Any]) -> int:
    published: datetime = parameter["LastModifiedDate"]
    if alias.startswith(AL2023):
        # Prefer the date in the release's name. In a new region, even old releases have recent parameters.
        published = datetime.strptime(alias, f"{AL2023}@v%Y%m%d").replace(tzinfo=UTC)
    return (datetime.now(UTC) - published).days


def _newest(account: Account, version: str, family: str) -> str | None:
    """Returns the alias of the family's newest release, or None if the lookup fails.

    The alias only improves the suggested fix, so a failed lookup must not hide the finding.
    """
    try:
        with aws_errors_as_not_made():
            return newest_alias(account, version, family)
    except NotMade:
        return None


def _same_release(alias: str, other: str) -> bool:
    """Returns whether two aliases name the same release, with or without a "v" before the version."""
    return alias.replace("@v", "@") == other.replace("@v", "@")


def _cure(setting: str, family: str, newest: str | None) -> str:
    if newest:
        return f"Set {setting} to the newest release, {newest}."
    return f"Set {setting} to another release from the list at <{RELEASE_PAGES[family]}>."


def _check_own_images(account: Account, name: str, pool: NodePool) -> Results:
    """Checks that the pool's `amiSelectorTerms` select an image for each of its architectures.

    A missing image is only a caution, because this deployment or a pipeline may still create the image.
    """
    missing = list(_variants(pool))
    for image in _own_images(account, specs.without_nulls(specs.ami_terms(pool))):
        architecture = {"x86_64": "amd64"}.get(image["Architecture"], image["Architecture"])
        missing = [wanted for wanted in missing if wanted != architecture]
        if not missing:
            return
    yield Caution(
        f"eks.node_pools.{name}.class_spec.amiSelectorTerms selects no {' or '.join(missing)} image in "
        f"{account.region}, so the pool can launch no such node.",
        "Correct the terms, or make or share the image before pods need the pool.",
    )


def _own_images(account: Account, terms: list[specs.Spec]) -> Iterator[Any]:
    for term in terms:
        if "ssmParameter" in term:
            parameter = _first_parameter(account, [term["ssmParameter"]])
            if not parameter or not parameter["Value"].startswith("ami-"):
                continue
            term = {"id": parameter["Value"]}
        yield from account.list_all(
            "ec2", "describe_images", "Images", IncludeDeprecated=True, **_query(term)
        )


def _query(term: specs.Spec) -> dict[str, Any]:
    """Returns the DescribeImages arguments for one term of `amiSelectorTerms`."""
    filters = [("state", "available")]
    filters += [(name, term[key]) for key, name in (("id", "image-id"), ("name", "name")) if key in term]
    for key, value in term.get("tags", {}).items():
        filters.append(("tag-key", key) if value == "*" else (f"tag:{key}", value))
    query: dict[str, Any] = {"Filters": [{"Name": name, "Values": [value]} for name, value in filters]}
    if term.get("owner"):
        query["Owners"] = [term["owner"]]
    elif "name" in term:
        # Anybody can publish an image under any name, so a search by name is limited to trusted owners.
        query["Owners"] = ["self", "amazon"]
    return query
