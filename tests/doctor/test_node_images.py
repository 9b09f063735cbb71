"""Doctor checks the node pools' images. The SSM parameter names come from Karpenter's `amifamily` package."""

from datetime import UTC, datetime, timedelta

import pytest

from platform_app.cli.commands.doctor.eks.node_images import check_node_images
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.amis import newest_alias
from tests.doctor.aws import Aws, Refusal
from tests.doctor.checking import run

pytestmark = pytest.mark.xdist_group("doctor")

AL2023 = "/aws/service/eks/optimized-ami/1.36/amazon-linux-2023"
BOTTLEROCKET = "/aws/service/bottlerocket/aws-k8s-1.36"


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


NEW, RECENT, OLD = (f"v{days_ago(days):%Y%m%d}" for days in (2, 89, 91))
NEWEST = {
    f"{AL2023}/x86_64/standard/recommended/image_name": f"amazon-eks-node-al2023-x86_64-standard-1.36-{NEW}",
    f"{BOTTLEROCKET}/x86_64/latest/image_version": "1.70.0-d93bb1b1",
}


def al2023(release, machine="x86_64", variant="standard"):
    return f"{AL2023}/{machine}/{variant}/amazon-eks-node-al2023-{machine}-{variant}-1.36-{release}/image_id"


def publishing(*images, age=1, others=NEWEST):
    values = dict.fromkeys(images, "ami-0123") | others

    def get_parameter(Name):
        value = values.get(Name, Refusal("ParameterNotFound"))
        if isinstance(value, Refusal):
            raise value
        return {"Parameter": {"Name": Name, "Value": value, "LastModifiedDate": days_ago(age)}}

    aws = Aws()
    aws.answer("ssm.get_parameter", get_parameter)
    return aws


def check(aws, version="1.36", **pool):
    return run(check_node_images, aws, {"eks": {"version": version, "node_pools": {"work": pool}}})


def test_the_newest_alias_is_the_release_that_eks_recommends():
    aws = publishing()
    assert newest_alias(Account.of(aws.session, aws.region), "1.36") == f"al2023@{NEW}"


@pytest.mark.parametrize(
    ("alias", "pool", "parameter"),
    [
        (f"al2023@{RECENT}", {}, al2023(RECENT)),
        (f"al2023@{RECENT}", {"architectures": ["arm64"]}, al2023(RECENT, "arm64")),
        (f"al2023@{RECENT}", {"instance_categories": ["g"]}, al2023(RECENT, variant="nvidia")),
        (
            f"al2023@{RECENT}",
            {"instance_categories": ["inf"], "architectures": ["amd64", "arm64"]},
            al2023(RECENT, variant="neuron"),
        ),
        ("al2023@latest", {}, f"{AL2023}/x86_64/standard/recommended/image_id"),
        ("bottlerocket@v1.65.0", {}, f"{BOTTLEROCKET}/x86_64/1.65.0/image_id"),
        ("bottlerocket@1.65.0", {"architectures": ["arm64"]}, f"{BOTTLEROCKET}/arm64/1.65.0/image_id"),
        ("bottlerocket@v1.65.0", {"instance_categories": ["inf"]}, f"{BOTTLEROCKET}/x86_64/1.65.0/image_id"),
        (
            "bottlerocket@latest",
            {"instance_categories": ["p"]},
            f"{BOTTLEROCKET}-nvidia/x86_64/latest/image_id",
        ),
    ],
)
def test_a_pool_passes_only_if_the_parameter_that_karpenter_reads_exists(alias, pool, parameter):
    assert check(publishing(parameter), ami_alias=alias, **pool) == []
    (problem,) = check(publishing(), ami_alias=alias, **pool).problems
    assert alias in problem and "Set eks.node_pools.work.ami_alias to" in problem


def test_a_release_must_exist_for_each_of_the_pools_architectures():
    found = check(publishing(al2023(RECENT)), ami_alias=f"al2023@{RECENT}", architectures=["amd64", "arm64"])
    (problem,) = found.problems
    assert "no arm64 image" in problem and f"the newest release, al2023@{NEW}." in problem


def test_a_release_must_exist_for_the_clusters_version():
    (problem,) = check(publishing(al2023(RECENT)), "1.35", ami_alias=f"al2023@{RECENT}").problems
    assert "Kubernetes 1.35 in eu-west-1" in problem and "amazon-eks-ami/releases" in problem


def test_a_missing_release_is_not_suggested_as_its_own_cure():
    (problem,) = check(publishing(), ami_alias="bottlerocket@1.70.0").problems
    assert "bottlerocket/releases" in problem and "newest" not in problem


def test_an_alias_in_the_class_spec_is_checked_and_named():
    terms = {"amiSelectorTerms": [{"alias": "bottlerocket@v1.2.3"}]}
    (problem,) = check(publishing(), class_spec=terms).problems
    assert "work.class_spec.amiSelectorTerms[0].alias to the newest release, bottlerocket@v1.70.0." in problem


def test_an_al2023_release_over_90_days_old_is_a_caution_that_names_the_newest():
    found = check(publishing(al2023(OLD)), ami_alias=f"al2023@{OLD}")
    (caution,) = found.cautions
    assert "days old" in caution and f"al2023@{NEW}" in caution and not found.problems


def test_a_bottlerocket_release_is_as_old_as_its_parameter():
    image, alias = f"{BOTTLEROCKET}/x86_64/1.65.0/image_id", "bottlerocket@v1.65.0"
    assert check(publishing(image, age=90), ami_alias=alias) == []
    (caution,) = check(publishing(image, age=91), ami_alias=alias).cautions
    assert "91 days old" in caution and "bottlerocket@v1.70.0" in caution


@pytest.mark.parametrize("release", ["1.70.0", "latest"])
def test_the_newest_release_is_never_too_old(release):
    aws = publishing(f"{BOTTLEROCKET}/x86_64/{release}/image_id", age=200)
    assert check(aws, ami_alias=f"bottlerocket@{release}") == []


def test_a_denied_parameter_is_not_made_and_hides_no_other_pool():
    aws = publishing(others=dict.fromkeys([al2023(RECENT), *NEWEST], Refusal("AccessDenied")))
    pools = {"denied": {"ami_alias": f"al2023@{RECENT}"}, "missing": {"ami_alias": f"al2023@{OLD}"}}
    found = run(check_node_images, aws, {"eks": {"node_pools": pools}})
    (reason,), (problem,) = found.not_made, found.problems
    assert "GetParameter" in reason and "node pool missing" in problem


def own_images(*terms):
    return {"class_spec": {"amiFamily": "AL2023", "amiSelectorTerms": list(terms)}}


def holding_an_image(filters, owners=None):
    def describe_images(Filters, IncludeDeprecated, Owners=None):
        asked = {each["Name"]: each["Values"][0] for each in Filters}
        matches = (asked, Owners, IncludeDeprecated) == (filters | {"state": "available"}, owners, True)
        return {"Images": [{"Architecture": "x86_64"}] if matches else []}

    aws = publishing("/images/golden")
    aws.answer("ec2.describe_images", describe_images)
    return aws


@pytest.mark.parametrize(
    ("term", "filters", "owners"),
    [
        ({"id": "ami-0123"}, {"image-id": "ami-0123"}, None),
        ({"ssmParameter": "/images/golden"}, {"image-id": "ami-0123"}, None),
        ({"name": "golden-*"}, {"name": "golden-*"}, ["self", "amazon"]),
        ({"name": "golden-*", "owner": "444455556666"}, {"name": "golden-*"}, ["444455556666"]),
        ({"tags": {"team": "a", "tested": "*"}}, {"tag:team": "a", "tag-key": "tested"}, None),
    ],
)
def test_a_pools_own_terms_must_select_an_image_of_each_architecture(term, filters, owners):
    aws = holding_an_image(filters, owners)
    assert check(aws, **own_images(term)) == []
    (caution,) = check(aws, architectures=["amd64", "arm64"], **own_images(term)).cautions
    assert "eks.node_pools.work.class_spec.amiSelectorTerms selects no arm64 image" in caution


def test_a_term_that_selects_nothing_matters_only_if_no_other_does():
    aws, absent = holding_an_image({"image-id": "ami-0123"}), {"ssmParameter": "/images/absent"}
    assert check(aws, **own_images(absent, {"id": "ami-0123"})) == []
    assert len(check(aws, **own_images(absent)).cautions) == 1


def test_own_images_that_may_not_be_listed_are_not_checked():
    (reason,) = check(publishing(), **own_images({"id": "ami-0123"})).not_made
    assert "DescribeImages" in reason
