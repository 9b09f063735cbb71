"""Runs the credentials sidecar that `add_sidecar` synthesizes, with its image and its task role's rights."""

import contextlib
import json
import os
import subprocess
import uuid

from aws_cdk import Stack
from aws_cdk import aws_ecs as ecs

from etcd_fargate import ImportedEtcdService
from tests.etcd.bed import image
from tests.etcd.bed.container import Container, can_confine
from tests.support.intrinsics import ACCOUNT, REGION, resolve
from tests.support.synth import assemble, new_app, only
from tests.support.waiting import until


@contextlib.contextmanager
def sidecar(bed, client, folder):
    """Starts the sidecar, and yields once it is healthy, which is when ECS starts the client's container.

    By then, `folder` holds the client's credentials.
    """
    arn = json.loads(bed.stack.environment["AGENT_CLIENTS"])[client]
    with Sidecar(bed.aws, arn, folder) as running:
        until(running.healthy, running.log.read_text)
        yield running


class Sidecar(contextlib.ExitStack):
    """A running sidecar process. `folder` stands in for the volume that it shares with the client."""

    def __init__(self, aws, arn, folder):
        super().__init__()
        stack = Stack(new_app(), "their-client")
        task = ecs.FargateTaskDefinition(stack, "Task")
        container = task.add_container("app", image=ecs.ContainerImage.from_registry("app"))
        imported(stack, arn).add_sidecar(container)
        assembly = assemble(stack.node.root)
        template = assembly.templates["client"]
        definition = only(template, "AWS::ECS::TaskDefinition")
        _, container = definition["ContainerDefinitions"]
        (mount,) = container["MountPoints"]
        command, (_, *self._check) = (
            [word.replace(mount["ContainerPath"], str(folder)) for word in words]
            for words in (container["Command"], container["HealthCheck"]["Command"])
        )
        role = template["Resources"][definition["TaskRoleArn"]["Fn::GetAtt"][0]]["Properties"]
        (policy,) = (template["Resources"][each["Ref"]]["Properties"] for each in role["ManagedPolicyArns"])

        folder.mkdir(parents=True, exist_ok=True)
        built = image.staged(assembly, "client")
        if can_confine():
            confined = Container(container, built, [folder])
            command, self._check = confined.command(command), confined.command(self._check)
        self.log = folder.with_name(f"{folder.name}.log")
        with self.log.open("w") as log:
            environment = environment_of_role(aws, policy) | built.environment
            self.process = subprocess.Popen(command, env=environment, cwd="/", stdout=log, stderr=log)
        self.enter_context(self.process)
        self.callback(self.process.kill)

    def healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        return subprocess.run(self._check).returncode == 0


def imported(stack, arn):
    key = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/unused"
    return ImportedEtcdService(stack, "Etcd", security_group_id="sg-1", key_arn=key, clients={"default": arn})


def environment_of_role(aws, policy):
    """Returns an environment with no default region, whose AWS credentials have only this policy's rights."""
    iam, name = aws.client("iam"), uuid.uuid4().hex
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"}]}
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"]
    document = json.dumps(resolve(policy["PolicyDocument"], None))
    iam.put_role_policy(RoleName=name, PolicyName="client", PolicyDocument=document)
    keys = aws.client("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="client")["Credentials"]
    return aws.environment() | {
        "AWS_DEFAULT_REGION": "",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
