"""Tests how settings are loaded: which source wins, YAML's pitfalls, and the errors for mistakes."""

import pytest

from platform_app.settings import Settings
from platform_app.settings.loading import LARGEST_FILE, default_file, load
from platform_app.settings.problems import SettingsError
from tests.support.settings import problems


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return {"settings": str(path)}

    return write


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch):
    monkeypatch.delenv("CDK_DEFAULT_ACCOUNT", raising=False)
    monkeypatch.delenv("CDK_DEFAULT_REGION", raising=False)


def test_cdks_own_context_changes_nothing():
    context = {
        "@aws-cdk/core:checkSecretUsage": True,
        "aws:cdk:enable-path-metadata": True,
        "acknowledged-issue-numbers": [1],
        "vpc-provider:account=1:filter.vpc-id=vpc-1": {},
    }
    assert load(context) == Settings()


def test_a_single_key_beats_a_section_which_beats_the_file(file):
    context = {"etcd.members": "5", "etcd": {"members": 1, "spot": True}}
    etcd = load(context | file("etcd: {members: 3, spot: false, namespace: a.internal}")).etcd
    assert (etcd.members, etcd.spot, etcd.namespace, etcd.version) == (5, True, "a.internal", "3.5.36")


@pytest.mark.parametrize(
    ("text", "clients"), [("a", ("a",)), ("a, b", ("a", "b")), ('["a", "no"]', ("a", "no")), ("", ())]
)
def test_a_list_on_the_command_line_replaces_the_files(file, text, clients):
    assert (
        load(file("etcd: {clients: [old], enforce_access: false}") | {"etcd.clients": text}).etcd.clients
        == clients
    )


def test_null_on_the_command_line_unsets_an_optional_key_and_an_empty_value_does_not(file):
    given = file("{account: '111122223333', region: eu-west-1, etcd: {replica_region: eu-central-1}}")
    moved = load(given | {"region": "eu-central-1", "etcd.replica_region": "null", "account": "null"})
    assert (moved.region, moved.etcd.replica_region, moved.account) == ("eu-central-1", None, None)
    # An empty value, as from an unset shell variable, must not turn off the check of the account.
    assert problems(given | {"account": ""})
    assert load({"tags.owner": "null"}).tags == {"owner": "null"}


def test_single_keys_reach_into_pools_tags_and_helm_values():
    settings = load(
        {
            "eks.node_pools.gpu.limits.nvidia.com/gpu": "8",
            "eks.karpenter_values.replicas": "3",
            "tags.example.com/owner": "no",
            "etcd": '{"members": 5}',
        }
    )
    assert settings.eks.node_pools["gpu"].limits == {"nvidia.com/gpu": "8"}
    assert settings.eks.karpenter_values == {"replicas": 3}
    assert settings.tags == {"example.com/owner": "no"}
    assert settings.etcd.members == 5


def test_yaml_keeps_text_as_written_and_helm_values_typed(file):
    settings = load(
        file("""
            account: 012345670123
            tags: {version: 1.30, pii: no, since: 2026-01-02, 7: 1_000, site: Zürich}
            etcd: {backup_retention_days: 010, spot: yes}
            eks: {version: 1.35, karpenter_values: {replicas: 3, hostNetwork: false}}
        """)
    )
    assert settings.account == "012345670123"
    assert settings.tags == {
        "version": "1.30",
        "pii": "no",
        "since": "2026-01-02",
        "7": "1_000",
        "site": "Zürich",
    }
    assert (settings.etcd.backup_retention_days, settings.etcd.spot) == (10, True)
    assert settings.eks.karpenter_values == {"replicas": 3, "hostNetwork": False}


def test_pools_can_share_an_anchor(file):
    text = "eks: {node_pools: {a: &a {disk_gib: 50, labels: {v: 1.10}}, b: {<<: *a, disk_gib: 60}}}"
    pool = load(file(text)).eks.node_pools["b"]
    assert (pool.disk_gib, pool.labels) == (60, {"v": "1.10"})


@pytest.mark.parametrize("text", ["", "---\n", "# nothing\n", "etcd:\n  # members: 5\n"])
def test_an_empty_file_or_section_means_the_defaults(file, text):
    assert load(file(text)).model_dump() == Settings().model_dump()


@pytest.mark.parametrize("text", ["", "---\n", "# nothing\n", "name: dev\n"])
def test_a_file_with_no_settings_gets_a_warning(file, capsys, text):
    load(file(text))
    assert ("settings.yaml holds no settings" in capsys.readouterr().err) == ("name" not in text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(file, encoding):
    assert load(file("# é\r\nname: dev\r\n".encode(encoding))).name == "dev"


def test_a_key_that_lacks_its_plural_is_not_taken_for_one_of_another_section():
    found = problems({"eks.access": "[{namespace: a}]"})
    assert "eks.access[0].namespace: no such setting. Did you mean namespaces?" in found


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("etcd.membres", "5", "etcd.membres: no such setting. Did you mean members?"),
        ("etdc.members", "5", "etdc: no such setting. Did you mean etcd?"),
        ("members", "5", "members: no such setting. Did you mean etcd.members?"),
        ("eks.node_pools.a.zzz", "5", "eks.node_pools.a.zzz: no such setting. Choose from capacity_types"),
        ("etcd", "off", "etcd: must be a section"),
        ("etcd.members", "4", "etcd.members: must be one of 1, 3, 5"),
        ("etcd.members", "three", "etcd.members: must be a whole number (got 'three')"),
        ("etcd.members", True, "etcd.members: must be a number"),
        ("etcd.spot", "maybe", "etcd.spot: must be true or false"),
        ("etcd.cpu", "4096", "etcd.memory_mib: with cpu 4096, Fargate offers only 8192, 9216"),
        ("etcd.version", "3.5.9", "etcd.version: must be 3.5.16 or later"),
        ("etcd.version", "3.4.37", "etcd.version: must be a 3.5, 3.6 or 3.7 release"),
        ("etcd.namespace", "Etcd_local", "etcd.namespace: must be a lower-case DNS name"),
        ("etcd.namespace", "a." * 110 + "b", "etcd.namespace: String should have at most 212"),
        ("etcd.clients", "a,a", "etcd.clients: lists a more than once"),
        ("etcd.clients", "a,b/c", "etcd.clients[1]: must be up to 32"),
        ("etcd.clients", "[a", "etcd.clients: line 1"),
        ("etcd.alarm_emails", "nobody", "etcd.alarm_emails[0]: must be an email address"),
        ("etcd.runbook_url", "https://a/${Token[TOKEN.1]}", "etcd.runbook_url: must be an http(s) address"),
        ("etcd.log_retention_days", "10", "etcd.log_retention_days: must be one of 1, 3, 5, 7, 14"),
        ("etcd.replica_region", "Ireland", "etcd.replica_region: must be a region, such as eu-west-1"),
        ("etcd.replica_region", "eu-west-1", "etcd.replica_region: needs `region`"),
        ("name", "a" * 41, "name: must be up to 40"),
        ("name", "dev\n", "name: must be up to 40"),
        ("account", "1234", "account: must be the account's 12 digits"),
        ("tags.aws:x", "y", "tags: remove aws:x"),
        ("tags.a", "${AWS::Region}", "tags.a: must be up to 256"),
        ("network.cidr", "10.0.0.0/21", "network.cidr: must be from /16"),
        ("network.cidr", "10.0.0.1/16", "network.cidr: must be an IPv4 range that starts at"),
        ("network.cidr", "127.0.0.0/16", "network.cidr: is a reserved range"),
        ("network.cidr", "172.20.0.0/18", "network.cidr: 172.20.0.0/18 overlaps eks.service_cidr"),
        ("network.nat_gateways", "0", "network.nat_gateways: must be one of 1, 2, 3"),
        ("network.zones", "us-east-1a", "network.zones: must name exactly 3"),
        (
            "network.zones",
            "us-east-1a,us-east-1b,us-east-1d",
            "network.zones: these zones need `region: us-east-1`",
        ),
        ("eks.enabled", "false", "contiv.enabled: Contiv's etcd runs on EKS"),
        ("compliance.packs", "sox", "compliance.packs[0]: Input should be 'nist-800-53-r5'"),
    ],
)
def test_a_mistake_is_reported_by_key(key, value, problem):
    (found,) = problems({key: value})
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("region", "problem"),
    [
        ("eu-west-1", "etcd.replica_region: is the cluster's own region, eu-west-1: choose another"),
        ("us-gov-west-1", "etcd.replica_region: is out of S3's reach from us-gov-west-1: choose a region"),
        ("Ireland", "region: must be a region"),
    ],
)
def test_a_replica_must_be_in_another_region_of_the_same_partition(region, problem):
    (found,) = problems({"region": region, "etcd.replica_region": "eu-west-1"})
    assert found.startswith(problem)


def test_every_problem_is_listed_at_once():
    found = problems(
        {
            "nmae": "x",
            "etcd.members": "2",
            "network.nat_gateways": "9",
            "network.cidr": "172.20.0.0/16",
            "eks.node_pools.a.capacity_types": "sp0t",
        }
    )
    assert {problem.partition(":")[0] for problem in found} == {
        "nmae",
        "etcd.members",
        "network.nat_gateways",
        "network.cidr",
        "eks.node_pools.a.capacity_types[0]",
    }


def test_a_wrong_value_is_not_also_blamed_for_a_conflict():
    (found,) = problems({"eks.enabled": "false", "contiv.enabled": "flase"})
    assert found.startswith("contiv.enabled: must be true or false")


def test_an_existing_vpc_takes_its_account_and_region_from_the_cli(monkeypatch):
    context = {"network.vpc_id": "vpc-0a1b2c3d"}
    assert [problem.partition(":")[0] for problem in problems(context)] == ["account", "region"]
    monkeypatch.setenv("CDK_DEFAULT_ACCOUNT", "111122223333")
    monkeypatch.setenv("CDK_DEFAULT_REGION", "us-east-1")
    settings = load(context | {"region": "eu-west-1"})
    assert (settings.account, settings.region) == ("111122223333", "eu-west-1")
    assert load({}).account is None


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
BAD_FILES = {
    "line 3, column 1: etcd appears twice": "etcd: {members: 5}\nname: a\netcd: {spot: true}",
    "line 2, column 1: while scanning": "etcd:\n\tmembers: 5",
    "expected a single document": "name: a\n---\nname: b",
    "must hold `key: value` lines": "- etcd",
    "nest the parts": "etcd.members: 5",
    "must be a list, such as [a, b] (got 'app')": "etcd: {clients: app}",
    "not UTF-8": "# é".encode("latin-1") + b"\n",
    "could not determine a constructor": "name: !!python/name:os.getcwd",
    "does not fit its !!tag": "etcd: {spot: !!bool perhaps}",
    "limit of 256 KiB": "#" * (LARGEST_FILE + 1),
    "more than 50000 values": ALIAS_BOMB,
    "more than 50 deep": "tags: &a [*a]",
    "it is nested": "[" * 5000,
}


@pytest.mark.parametrize("problem", BAD_FILES)
def test_a_bad_file_is_refused_with_the_cause(file, problem):
    (found,) = problems(file(BAD_FILES[problem]))
    assert problem in found


BAD_SCALARS = {
    '!!int ""': "does not fit its !!tag, int",
    '!!float "_"': "does not fit its !!tag, float",
    "0x_": "does not fit its !!tag, int",
    "0x" + "f" * 5000: "does not fit its !!tag, int",
    "1" + ":1" * 400 + ".0": "does not fit its !!tag, float",
    r'"\UFFFFFFFF"': "no Unicode character",
    r'"\U00110000"': "no Unicode character",
    r'"\ud800"': "no Unicode character",
    r'{"\udfff": 1}': "no Unicode character",
}


@pytest.mark.parametrize("text", BAD_SCALARS, ids=lambda text: text[:20])
def test_a_value_that_yaml_cannot_build_is_refused_with_its_place(file, text):
    (in_file,) = problems(file(f"etcd:\n  spot: {text}"))
    (in_context,) = problems({"etcd.spot": text})
    assert "settings.yaml: line 2, column" in in_file
    assert in_context.startswith("etcd.spot: line 1, column")
    assert BAD_SCALARS[text] in in_file
    assert BAD_SCALARS[text] in in_context


@pytest.mark.parametrize(
    "context", [{"name": "\ud800"}, {"tags.\udc80": "a"}, {"tags": {"a": "\ud800"}}, {"settings": "\ud800"}]
)
def test_half_a_surrogate_pair_in_the_context_is_refused(context):
    assert problems(context) == (f"{next(iter(context))}: is not Unicode text: type it again",)


def test_a_surrogate_pair_as_json_writes_it_is_one_character(file):
    settings = load(file(r'{"eks": {"karpenter_values": {"podAnnotations": {"a": "\ud83d\ude00"}}}}'))
    assert settings.eks.karpenter_values == {"podAnnotations": {"a": "\U0001f600"}}


def test_a_file_name_that_no_system_allows_is_refused():
    assert problems({"settings": "a\0"}) == ("settings: 'a\\x00' cannot be a file's name",)


def test_a_missing_file_is_named_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert problems({"settings": "prod.yaml"}) == (
        f"settings: cannot read {tmp_path}/prod.yaml: No such file or directory",
    )


@pytest.mark.parametrize("key", ["network.subnet_ids", "network.control_plane_subnet_ids"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("subnet-0a1b2c3d", "needs network.vpc_id"),
        ("subnet-0a1b2c3d, subnet-0a1b2c3d", "more than once"),
        ("private-a", "a subnet's id"),
    ],
)
def test_subnets_are_ids_listed_once_in_a_named_vpc(key, text, reason):
    (problem,) = problems({key: text})
    assert problem.startswith(key) and reason in problem


@pytest.mark.parametrize("boundary", ["Boundary", '{"name": "Boundary"}', {"Name": "Boundary"}, {"arn": ""}])
def test_a_permissions_boundary_that_cdk_would_ignore_is_refused(boundary):
    (problem,) = problems({"@aws-cdk/core:permissionsBoundary": boundary})
    assert "cdk.json" in problem


def test_an_extended_app_may_have_context_of_its_own():
    assert load({"stage": "dev", "db.size": "2", "etcd.members": "5"}, extended=True).etcd.members == 5
    assert "no such setting" in problems({"stage": "dev"})[0]


@pytest.mark.parametrize(
    "key", ["setings", "setting", "etdc.members", "ETCD.members", "etcd.membres", "regoin"]
)
def test_an_extended_app_still_refuses_a_misspelt_setting(key):
    with pytest.raises(SettingsError, match="no such setting"):
        load({key: "5"}, extended=True)


def test_settings_yaml_is_read_unless_another_file_is_named(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert default_file({}) == {}
    file("name: mine")
    assert load(default_file({})).name == "mine"
    assert default_file({"settings": "prod.yaml"}) == {}
    (tmp_path / "settings.yaml").rename("settings.yml")
    assert load(default_file({})).name == "mine"
