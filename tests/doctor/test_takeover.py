"""Doctor predicts when the first new etcd task would refuse to start."""

import dataclasses
import io
import json

import pytest

from etcd_agent.runtime.client_secret import ClientSecret
from etcd_agent.runtime.config import AgentConfig, Rights
from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Entry, Generation, Record, Restore
from etcd_agent.runtime.vault.status import STATUS_KEY, MemberStatus, Status
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.updates.takeover import check_takeover
from platform_app.cli.deploying.account import Account
from platform_app.settings import Settings
from tests.doctor.aws import CALLER, Refusal
from tests.doctor.changing import deployed, described, platform
from tests.doctor.checking import deploy, new_account, run

pytestmark = pytest.mark.xdist_group("doctor")

MIB = 2**20
PATRONI = {"etcd": {"access": {"default": {"admin": True, "http": True}}}}
DECLARED = {"http_clients": ("default",), "access": {"default": Rights(admin=True)}}


def entry(version="3.5.36", **fields):
    return Entry(name="a", ref="a", zone="a", version=version, entered_at=0, **fields)


def record(*entries, **fields):
    history = (Generation(number=1, began_at=0, start=1, reason="first"),)
    members = {f"10.0.0.{number}": each for number, each in enumerate(entries or [entry()])}
    return Record(generation=1, history=history, members=members, **fields).model_dump_json()


def status(used_mib, quota_mib):
    place = {"name": "a", "address": "a", "zone": "a", "version": "3.5.36"}
    member = MemberStatus(**place, role="leader", answering=True, database_bytes=used_mib * MIB)
    rest = {"written_at": 0, "generation": 1, "revision": 1, "wanted": 1, "alarms": (), "backed_up_at": 0}
    return Status(**rest, quota_bytes=quota_mib * MIB, members=(member,)).model_dump_json()


def snapshot(auth):
    return Snapshot(generation=1, revision=1, auth=auth, time_ms=1).key


def config(**fields):
    return AgentConfig(cluster="platform-etcd", bucket="", ca_key="", members=3, quota_bytes=MIB, **fields)


def running(objects=None, region="eu-west-1"):
    """Returns a fake account with the etcd stack deployed, and a healthy cluster's objects in its vault.

    `objects` adds or replaces objects by key. A value of None removes the object.
    """
    objects = {RECORD_KEY: record(), STATUS_KEY: status(1, 512), snapshot(2): ""} | (objects or {})
    objects = {key: body for key, body in objects.items() if body is not None}
    aws, stack = new_account(), dataclasses.replace(platform("etcd")["etcd"], region=region)
    deploy(aws, [stack])
    described(aws, "etcd", region)["Outputs"] = [
        {"OutputKey": key, "OutputValue": "value", "Description": output.get("Description", key)}
        for key, output in stack.template["Outputs"].items()
    ]

    def get(Key, **_):
        if Key not in objects:
            raise Refusal("NoSuchKey")
        return {"Body": io.BytesIO(objects[Key].encode()), "ETag": "e", "VersionId": "v"}

    def keys(Prefix, **_):
        return [{"Key": key} for key in sorted(objects) if key.startswith(Prefix)]

    version = {"ETag": "e", "VersionId": "v", "IsLatest": True}
    aws.answer("s3.get_object", get, region)
    aws.answer("s3.list_objects_v2", lambda **call: {"Contents": keys(**call)}, region)
    aws.answer(
        "s3.list_object_versions",
        lambda **call: {"Versions": [each | version for each in keys(**call)]},
        region,
    )
    return aws


def check(aws, settings=None, **declared):
    """Runs the check for a new task with the default database quota of 512 MiB.

    `declared` holds fields of the agent's configuration, which are added to the task's environment.
    """
    stack = platform("etcd")["etcd"]
    (task,) = stack.template.resources("AWS::ECS::TaskDefinition").values()
    added = config(**declared).environment().items() - config().environment().items()
    task["ContainerDefinitions"][0]["Environment"] += [
        {"Name": name, "Value": value} for name, value in added
    ]
    return run(check_takeover, aws, settings, [stack])


def give_secret(aws, password):
    key = authority.new_key()
    certificate = authority.pem(authority.Authority.create(key, "test").certificate).decode()
    secret = ClientSecret(endpoint="", ca="", cert=certificate, key="private-key", password=password)
    aws.answer("secretsmanager.get_secret_value", {"SecretString": json.dumps(secret.as_dict())})


def test_an_unchanged_cluster_and_one_that_was_never_created_pass():
    assert (
        check(running()) == check(new_account()) == check(deployed(platform("etcd"), "CREATE_FAILED")) == []
    )


@pytest.mark.parametrize(
    ("theirs", "mine", "cure"),
    [
        ("3.5.36", "3.7.2", "Change etcd.version: deploy 3.6 first."),
        ("3.5.20", "3.6.14", "Change etcd.version: deploy 3.5.32 or a later patch first."),
        ("3.6.14", "3.5.36", "Set etcd.version to 3.6.14 or later."),
    ],
)
def test_a_version_that_cannot_take_over_is_found_even_without_the_stacks(theirs, mine, cure):
    found = run(check_takeover, running({RECORD_KEY: record(entry(theirs))}), {"etcd": {"version": mine}})
    assert f"etcd {mine} cannot join a cluster at {theirs}." in found[0].what
    assert found[0].cure == cure
    assert found.not_made == ["It needs the synthesized stacks."]


def test_a_stopped_member_counts_only_if_all_have_stopped():
    old, upgrade = entry("3.5.36", stopped=True), {"etcd": {"version": "3.7.2"}}
    assert check(running({RECORD_KEY: record(old, entry("3.6.14"))}), upgrade) == []
    assert check(running({RECORD_KEY: record(old)}), upgrade).problems


def test_a_smaller_quota_that_the_data_has_outgrown_is_a_problem():
    (problem,) = check(running({STATUS_KEY: status(500, 1024)})).problems
    assert "takes 500 MiB" in problem
    assert "quota of 512 MiB. Keep etcd.memory_mib" in problem


@pytest.mark.parametrize(
    "objects",
    [
        {STATUS_KEY: status(400, 1024)},
        {STATUS_KEY: status(512, 512)},
        {STATUS_KEY: None},
        {STATUS_KEY: status(500, 1024), RECORD_KEY: record(restore=Restore(id="1"))},
    ],
    ids=["fits", "full at the same quota", "no report", "restore"],
)
def test_a_quota_that_the_agent_accepts_passes(objects):
    assert check(running(objects)) == []


def test_authentication_must_not_come_before_an_http_clients_password():
    give_secret(aws := running(), password=None)
    (problem,) = check(aws, PATRONI, **DECLARED).problems
    assert "would shut out default" in problem
    assert "Deploy with `etcd.enforce_access: false`" in problem
    assert "private-key" not in problem
    give_secret(aws, password="given")
    assert check(aws, PATRONI, **DECLARED) == []


def test_no_secret_is_read_unless_authentication_would_come_on_for_a_client_that_has_one():
    """The fake AWS denies reading secrets, so any read would add a NotMade to the results."""
    assert check(running({snapshot(3): ""}), PATRONI, **DECLARED) == []
    same = entry(declaration=config(clients={"default": ""}, **DECLARED).declaration)
    assert check(running({RECORD_KEY: record(same)}), PATRONI, **DECLARED) == []
    new = {"etcd": {"clients": ["new"], "access": {"new": {"admin": True, "http": True}}}}
    assert check(running(), new, http_clients=("new",), access={"new": Rights(admin=True)}) == []


def test_a_denied_secret_does_not_hide_the_quota():
    found = check(running({STATUS_KEY: status(500, 1024)}), PATRONI, **DECLARED)
    assert "GetSecretValue" in found.not_made[0]
    assert "quota" in found.problems[0]


@pytest.mark.parametrize(
    "objects", [{RECORD_KEY: "{"}, {RECORD_KEY: None}, {RECORD_KEY: '{"format": 9}'}, {STATUS_KEY: "{"}]
)
def test_a_vault_that_is_damaged_is_not_passed(objects):
    (reason,) = check(running(objects)).not_made
    assert reason.startswith("The vault of platform-etcd cannot be read: ")


def test_a_vault_that_is_denied_is_not_passed():
    (aws := running()).deny("s3.get_object")
    assert "GetObject" in check(aws).not_made[0]


def test_the_vault_is_read_in_the_region_of_the_settings():
    aws = running({RECORD_KEY: record(entry("3.6.14"))}, region="eu-north-1")
    deployment = Deployment(Settings(), Account(aws.session, CALLER, "eu-north-1"), None)
    assert "cannot join a cluster at 3.6.14" in next(check_takeover(deployment)).what
