"""Checks that Karpenter will find an image for each node pool, by asking what Karpenter asks."""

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
from platform_app.cli.deploying.asking import NotMade, asking_aws

MAX_AGE_DAYS = 90
VARIANTS = {"g": "nvidia", "gr": "nvidia", "p": "nvidia", "inf": "neuron", "trn": "neuron"}
"""The instance categories that do not run the standard image."""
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
    family, _, release = alias.partition("@")
    key = "class_spec.amiSelectorTerms[0].alias" if pool.class_spec.get("amiSelectorTerms") else "ami_alias"
    setting = f"eks.node_pools.{name}.{key}"
    images = {
        architecture: _first_found(
            account, [image_parameter(alias, version, architecture, each) for each in variants]
        )
        for architecture, variants in _variants(pool).items()
    }
    found = [image for image in images.values() if image]
    if missing := " or ".join(architecture for architecture, image in images.items() if not image):
        newest = _newest(account, version, family)
        is_other = newest and release != "latest" and not _same(newest, alias)
        yield Problem(
            f"{alias} has no {missing} image for Kubernetes {version} in {account.region}, so the node pool "
            f"{name} could launch no {missing} node.",
            _cure(setting, family, newest if is_other else None),
        )
    elif found and release != "latest" and (days := _age_in_days(alias, found[0])) > MAX_AGE_DAYS:
        newest = _newest(account, version, family)
        if not (newest and _same(newest, alias)):
            yield Caution(
                f"The node pool {name} uses {alias}, which is {days} days old and lacks the patches since.",
                f"{_cure(setting, family, newest)} Karpenter then replaces the pool's nodes.",
            )


def _variants(pool: NodePool) -> dict[str, list[str]]:
    """For each architecture that the pool can launch, the variants of the image that its instances run."""
    variants = {}
    for architecture in pool.node_architectures:
        narrowed = [*specs.requirements(pool), requirement(ARCHITECTURE, "In", architecture)]
        if kinds := instances.launchable(narrowed):
            names = {VARIANTS.get(kind.category, "standard") for kind in kinds}
            variants[architecture] = sorted(names, reverse=True)  # The standard image comes first.
    return variants


def _first_found(account: Account, parameters: list[str]) -> dict[str, Any] | None:
    ssm = account.client("ssm")
    for name in parameters:
        try:
            return dict(ssm.get_parameter(Name=name)["Parameter"])
        except (ssm.exceptions.ParameterNotFound, ssm.exceptions.ParameterVersionNotFound):
            continue
    return None


def _age_in_days(alias: str, parameter: dict[str, Any]) -> int:
    published: datetime = parameter["LastModifiedDate"]
    if alias.startswith(AL2023):  # Its name holds its date. A new region publishes old releases anew.
        published = datetime.strptime(alias, f"{AL2023}@v%Y%m%d").replace(tzinfo=UTC)
    return (datetime.now(UTC) - published).days


def _newest(account: Account, version: str, family: str) -> str | None:
    """The newest release only improves a cure, so a failure to find it must not hide the finding."""
    try:
        with asking_aws():
            return newest_alias(account, version, family)
    except NotMade:
        return None


def _same(alias: str, other: str) -> bool:
    return alias.replace("@v", "@") == other.replace("@v", "@")


def _cure(setting: str, family: str, newest: str | None) -> str:
    if newest:
        return f"Set {setting} to the newest release, {newest}."
    return f"Set {setting} to another release from the list at <{RELEASE_PAGES[family]}>."


def _check_own_images(account: Account, name: str, pool: NodePool) -> Results:
    """A miss is only a caution, because the same deployment or a pipeline may yet make the image."""
    missing = list(_variants(pool))
    for image in _own_images(account, specs.without_nulls(specs.ami_terms(pool))):
        architecture = {"x86_64": "amd64"}.get(image["Architecture"], image["Architecture"])
        missing = [each for each in missing if each != architecture]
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
            parameter = _first_found(account, [term["ssmParameter"]])
            if not parameter or not parameter["Value"].startswith("ami-"):
                continue
            term = {"id": parameter["Value"]}
        yield from account.listed("ec2", "describe_images", "Images", IncludeDeprecated=True, **_query(term))


def _query(term: specs.Spec) -> dict[str, Any]:
    filters = [("state", "available")]
    filters += [(name, term[key]) for key, name in (("id", "image-id"), ("name", "name")) if key in term]
    for key, value in term.get("tags", {}).items():
        filters.append(("tag-key", key) if value == "*" else (f"tag:{key}", value))
    query: dict[str, Any] = {"Filters": [{"Name": name, "Values": [value]} for name, value in filters]}
    if term.get("owner"):
        query["Owners"] = [term["owner"]]
    elif "name" in term:
        query["Owners"] = ["self", "amazon"]  # Anybody can publish an image of any name.
    return query
