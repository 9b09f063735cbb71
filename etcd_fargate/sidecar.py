"""The ECS sidecar that writes a client's certificate to files, and updates the files after a renewal."""

from pathlib import Path, PurePosixPath
from typing import Literal, Self, cast

from aws_cdk import Duration, Stack
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from etcd_agent import credentials
from etcd_agent.credentials.folder import file_names
from etcd_agent.image import DEFAULT_SOURCE, ImageSource
from etcd_agent.nag import acknowledge
from etcd_agent.resources.image import PythonImage
from etcd_agent.runtime.names import USER_ID

BUILD_CONTEXT = Path(credentials.__file__).parent.parent
# This path must match VOLUME in the sidecar's Dockerfile.
VOLUME = "/credentials"
MEMORY_MIB = 64


class CredentialsImage(PythonImage):
    """The image of the credentials sidecar.

    A container that runs `command` keeps the certificate files current in `folder`. The health check `probe`
    passes once the files exist.
    """

    folder = VOLUME

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        architecture: Literal["amd64", "arm64"],
        source: ImageSource = DEFAULT_SOURCE,
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=BUILD_CONTEXT,
            dockerfile="credentials/Dockerfile",
            files=["credentials/*.py", "credentials/requirements.txt", "runtime/client_secret.py"],
            architecture=architecture,
            source=source,
        )

    def command(self, secret: secretsmanager.ISecret) -> list[str]:
        return ["python", "-m", credentials.__name__, secret.secret_arn, self.folder]

    @property
    def probe(self) -> list[str]:
        return ["test", "-e", f"{self.folder}/{file_names()['key']}"]


class Sidecars(Construct):
    """Adds credentials sidecars to one task definition, with a container and a volume for each secret.

    The caller must grant `task_policy` the right to read each secret.
    """

    @classmethod
    def of(cls, task: ecs.TaskDefinition) -> Self:
        """Returns the task's `Sidecars`, which the first call creates."""
        return cast(Self | None, task.node.try_find_child("EtcdSidecars")) or cls(task, "EtcdSidecars")

    def __init__(self, task: ecs.TaskDefinition, id: str) -> None:
        super().__init__(task, id)
        self._task = task
        # These are managed policies because cdk-nag's NIST, HIPAA and PCI packs refuse inline policies.
        self.task_policy = iam.ManagedPolicy(self, "TaskPolicy")
        task.task_role.add_managed_policy(self.task_policy)
        self._pull = iam.ManagedPolicy(self, "ExecutionPolicy")
        task.obtain_execution_role().add_managed_policy(self._pull)
        acknowledge(self._pull, "IAM5[Resource::*]", reason="ecr:GetAuthorizationToken takes no resource.")

    def mount(
        self,
        container: ecs.ContainerDefinition,
        client: str,
        secret: secretsmanager.ISecret,
        path: str,
        source: ImageSource,
    ) -> ecs.ContainerDefinition:
        """Mounts the secret's files at `path` in `container`, and returns the sidecar that writes them."""
        where = f"{container.node.path}: add_sidecar's path {path!r}"
        if not PurePosixPath(path).is_absolute():
            raise ValueError(f"{where} is relative: begin it with a slash")
        if any(PurePosixPath(used.container_path) == PurePosixPath(path) for used in container.mount_points):
            raise ValueError(f"{where} already has a volume: give each client a `path` of its own")
        # The suffix keeps the name unique when two clusters each have a client with the same name.
        name = f"etcd-{client}-{secret.node.addr[-8:]}"
        sidecar = self._task.find_container(name) or self._add(
            name, secret, source, container.log_driver_config
        )
        container.add_mount_points(ecs.MountPoint(source_volume=name, container_path=path, read_only=True))
        if all(each.container.container_name != name for each in container.container_dependencies):
            healthy = ecs.ContainerDependencyCondition.HEALTHY
            container.add_container_dependencies(
                ecs.ContainerDependency(container=sidecar, condition=healthy)
            )
        return sidecar

    def _add(
        self, name: str, secret: secretsmanager.ISecret, source: ImageSource, log: ecs.LogDriverConfig | None
    ) -> ecs.ContainerDefinition:
        image = CredentialsImage(self, f"Image-{name}", architecture=_architecture(self._task), source=source)
        image.repository.grant_pull(self._pull)
        linux = ecs.LinuxParameters(self, name)
        linux.drop_capabilities(ecs.Capability.ALL)
        default = self._task.default_container
        sidecar = self._task.add_container(
            name,
            # from_docker_image_asset() would grant the pull permission again, in an inline policy.
            image=ecs.ContainerImage.from_registry(image.image_uri),
            command=image.command(secret),
            user=f"{USER_ID}:{USER_ID}",
            readonly_root_filesystem=True,
            linux_parameters=linux,
            # The EC2 launch type requires a memory size. On Fargate the sidecar reserves none, because the
            # other containers may have reserved all of the task's memory.
            memory_reservation_mib=None if self._task.is_fargate_compatible else MEMORY_MIB,
            health_check=ecs.HealthCheck(
                command=["CMD", *image.probe],
                interval=Duration.seconds(5),
                start_period=Duration.minutes(2),
            ),
            # The sidecar is an essential container, so that the certificate cannot expire unnoticed after the
            # sidecar has died. The restart policy keeps a single crash from stopping the whole task.
            enable_restart_policy=True,
            restart_attempt_period=Duration.minutes(1),
            logging=_SameLog(log) if log else None,
        )
        # CDK makes the first essential container the task's default, and load balancers send traffic to the
        # default container. Restore the previous default, so that the sidecar never takes that role.
        self._task.default_container = default
        self._task.add_volume(name=name)
        sidecar.add_mount_points(ecs.MountPoint(source_volume=name, container_path=VOLUME, read_only=False))
        return sidecar


class _SameLog(ecs.LogDriver):
    """A log driver that reuses another container's log configuration, and so needs no log group or grant."""

    def __init__(self, config: ecs.LogDriverConfig) -> None:
        super().__init__()
        self._config = config

    def bind(self, scope: Construct, container_definition: ecs.ContainerDefinition) -> ecs.LogDriverConfig:
        return self._config


def _architecture(task: ecs.TaskDefinition) -> Literal["amd64", "arm64"]:
    platform = Stack.of(task).resolve(cast(ecs.CfnTaskDefinition, task.node.default_child).runtime_platform)
    return "arm64" if platform and platform.get("cpuArchitecture") == "ARM64" else "amd64"
