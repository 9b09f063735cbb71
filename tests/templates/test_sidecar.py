"""Tests `add_sidecar` on users' own ECS task definitions."""

import json
import re
import shutil

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs

from etcd_agent.nag import acknowledge
from etcd_fargate import CredentialsImage, ImportedEtcdService, sidecar
from platform_app.compliance import PACKS, enforce
from platform_app.settings import ComplianceSettings
from tests.support.compliance import stale
from tests.support.synth import assemble, new_app, only, resources, warnings

IMAGE = ecs.ContainerImage.from_registry("app")


def arn(cluster, client):
    return f"arn:aws:secretsmanager:eu-west-1:111122223333:secret:{cluster}-{client}-AbCdEf"


def cluster(stack, name="shop"):
    key = f"arn:aws:kms:eu-west-1:111122223333:key/{name}"
    clients = {client: arn(name, client) for client in ("default", "orders")}
    return ImportedEtcdService(stack, name, security_group_id="sg-1", key_arn=key, clients=clients)


@pytest.fixture
def stack():
    return Stack(new_app(), "theirs")


def containers(stack):
    definition = only(assemble(stack.node.root).templates["theirs"], "AWS::ECS::TaskDefinition")
    return {each["Name"]: each for each in definition["ContainerDefinitions"]}


def test_each_container_waits_for_its_own_clients_and_can_only_read_their_files(stack):
    shop, bank, task = cluster(stack), cluster(stack, "bank"), ecs.FargateTaskDefinition(stack, "Task")
    web, worker = (task.add_container(name, image=IMAGE) for name in ("web", "worker"))
    shop.add_sidecar(web)
    shop.add_sidecar(worker)
    shop.add_sidecar(worker, "orders", path="/orders")
    bank.add_sidecar(worker, path="/bank")
    found = containers(stack)
    writers = {each["MountPoints"][0]["SourceVolume"]: each for each in found.values() if "Command" in each}

    def secrets(container):
        mounts = {each["ContainerPath"]: writers[each["SourceVolume"]] for each in container["MountPoints"]}
        assert all(each["ReadOnly"] for each in container["MountPoints"])
        assert container["DependsOn"] == [
            {"Condition": "HEALTHY", "ContainerName": each["Name"]} for each in mounts.values()
        ]
        return {path: writer["Command"][-2] for path, writer in mounts.items()}

    assert len(found) == 2 + 3
    assert secrets(found["web"]) == {"/run/etcd": arn("shop", "default")}
    assert secrets(found["worker"]) == {
        "/run/etcd": arn("shop", "default"),
        "/orders": arn("shop", "orders"),
        "/bank": arn("bank", "default"),
    }
    template = assemble(stack.node.root).templates["theirs"]
    assert [each["Name"] for each in only(template, "AWS::ECS::TaskDefinition")["Volumes"]] == list(writers)
    granted = json.dumps(resources(template, "AWS::IAM::ManagedPolicy"))
    assert set(re.findall(r'arn:aws:secretsmanager[^"]+', granted)) == set(secrets(found["worker"]).values())


def test_it_runs_unprivileged_as_the_user_to_whom_the_image_gives_the_volume(stack):
    task = ecs.FargateTaskDefinition(stack, "Task")
    added = cluster(stack).add_sidecar(task.add_container("app", image=IMAGE))
    container, dockerfile = (
        containers(stack)[added.container_name],
        (sidecar.BUILD_CONTEXT / "credentials/Dockerfile").read_text(),
    )
    (user, group), (mount,) = container["User"].split(":"), container["MountPoints"]
    path = mount["ContainerPath"]
    assert f"install -d -o {user} -g {group} -m 0755 {path}\nVOLUME {path}\n" in dockerfile
    assert int(user) and container["ReadonlyRootFilesystem"] and not mount["ReadOnly"]
    assert container["LinuxParameters"]["Capabilities"] == {"Drop": ["ALL"]}


@pytest.mark.parametrize(("cpu", "platform"), [(None, "amd64"), ("X86_64", "amd64"), ("ARM64", "arm64")])
def test_the_image_is_built_for_the_tasks_processor(stack, cpu, platform):
    runtime = cpu and ecs.RuntimePlatform(cpu_architecture=ecs.CpuArchitecture.of(cpu))
    task = ecs.FargateTaskDefinition(stack, "Task", runtime_platform=runtime)
    cluster(stack).add_sidecar(task.add_container("app", image=IMAGE))
    assets = json.loads((assemble(stack.node.root).folder / "theirs.assets.json").read_text())
    assert [each["source"]["platform"] for each in assets["dockerImages"].values()] == [f"linux/{platform}"]


@pytest.mark.parametrize("env", [{}, {"account": "111122223333", "region": "eu-west-1"}])
def test_it_logs_with_its_container_and_adds_no_finding_or_warning(env):
    app = new_app()
    enforce(app, ComplianceSettings(packs=tuple(PACKS)))
    stack = Stack(app, "theirs", env=env)
    task = ecs.FargateTaskDefinition(stack, "Task")
    group = logs.LogGroup(stack, "Log", encryption_key=kms.Key(stack, "Key", enable_key_rotation=True))
    logging = ecs.LogDriver.aws_logs(stream_prefix="app", log_group=group)
    container = task.add_container("app", image=IMAGE, logging=logging)
    theirs = task.execution_role.node.find_child("DefaultPolicy")
    acknowledge(theirs, "IAMNoInlinePolicy", reason="Their log driver's grant.")
    cluster(stack).add_sidecar(container)

    assembly = assemble(app)
    assert stale(assembly) == warnings(assembly) == set()
    assert "ecr:" not in json.dumps(only(assembly.templates["theirs"], "AWS::IAM::Policy"))
    first, second = containers(stack).values()
    assert first["LogConfiguration"] == second["LogConfiguration"]


def test_it_never_becomes_the_container_that_a_load_balancer_sends_to(stack):
    task = ecs.FargateTaskDefinition(stack, "Task")
    cluster(stack).add_sidecar(task.add_container("migrate", image=IMAGE, essential=False))
    task.add_container("web", image=IMAGE)
    assert task.default_container.container_name == "web"


def test_a_task_on_ec2_can_have_it(stack):
    task = ecs.Ec2TaskDefinition(stack, "Task")
    added = cluster(stack).add_sidecar(task.add_container("app", image=IMAGE, memory_limit_mib=128))
    assert containers(stack)[added.container_name]["MemoryReservation"]


def test_mistakes_name_their_cure(stack):
    etcd, container = (
        cluster(stack),
        ecs.FargateTaskDefinition(stack, "Task").add_container("app", image=IMAGE),
    )
    etcd.add_sidecar(container)
    with pytest.raises(ValueError, match="a `path` of its own"):
        etcd.add_sidecar(container, "orders", path="/run/etcd/")
    with pytest.raises(ValueError, match="begin it with a slash"):
        etcd.add_sidecar(container, "orders", path="etcd")
    with pytest.raises(ValueError, match="no client 'billing'"):
        etcd.add_sidecar(container, "billing", path="/billing")


def test_the_images_hash_follows_only_what_its_dockerfile_copies(tmp_path_factory, monkeypatch):
    source = sidecar.BUILD_CONTEXT

    def hash_with(changed):
        folder = shutil.copytree(source, tmp_path_factory.mktemp("copy") / "etcd_agent")
        (folder / changed).parent.mkdir(exist_ok=True)
        (folder / changed).write_text("changed")
        monkeypatch.setattr(sidecar, "BUILD_CONTEXT", folder)
        return CredentialsImage(Stack(new_app()), "Image", architecture="amd64").asset_hash

    others = [
        "credentials/__pycache__/new.cpython-312.pyc",
        "credentials/NOTES.md",
        "runtime/new.py",
        "nag.py",
    ]
    strays = set(map(hash_with, others))
    assert len(strays) == 1
    copied = [
        "credentials/watch.py",
        "credentials/requirements.txt",
        "credentials/Dockerfile",
        "runtime/client_secret.py",
    ]
    assert len(strays | set(map(hash_with, copied))) == 5
